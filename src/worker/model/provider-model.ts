import { _iterSSEMessages as serverSentEvents } from 'openai/core/streaming';
import type { ProviderConfig } from '../../shared/config/config.js';
import { withoutSecrets } from '../../shared/config/secrets.js';
import type { JsonObject } from '../../shared/domain/messages.js';
import type { Model, ModelFailure, ModelReply, ModelRequest } from '../agent/model-port.js';
import { billingOf } from './billing.js';
import { ENDED_EARLY, type Trouble, troubleInBody, troubleThrown } from './faults.js';
import { LiveText, replyWithoutSecrets } from './hide-secrets.js';
import { isObject, objectOr, type Protocol, parseJson } from './protocol.js';
import type { ProviderClient } from './provider-client.js';
import { responsesProtocol } from './responses.js';
import { countBody, fitsResponses } from './responses-request.js';

export interface Provider {
  name: string;
  config: ProviderConfig;
  client: ProviderClient;
  chat: Protocol;
  secrets: readonly string[];
}

const MAX_ERROR_LENGTH = 1000;
/** A count is only an aid, so it is not worth a long wait. */
const COUNT_TIMEOUT_SECONDS = 15;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class ProviderModel implements Model {
  constructor(
    private readonly provider: Provider,
    private readonly name: string,
  ) {}

  async call(
    request: ModelRequest,
    signal: AbortSignal,
    onText?: (text: string) => void,
  ): Promise<ModelReply | ModelFailure> {
    if (signal.aborted)
      return this.failure({ fault: 'aborted', code: 'aborted', said: 'was not called.', mayBeBilled: false });
    const protocol = this.usesResponses(request) ? responsesProtocol : this.provider.chat;
    const seconds = this.provider.config.timeout_seconds;
    const deadline = startDeadline(signal, seconds);
    try {
      const response = await this.post(
        protocol.path,
        protocol.body(this.name, request, onText !== undefined),
        deadline.signal,
      );
      // A server may answer a request for a stream with a plain reply or error.
      const streamed = onText && !response.headers.get('content-type')?.includes('json');
      const body = streamed ? await this.collect(protocol, response, onText) : jsonOrText(await response.text());
      if (streamed && body === null) return this.failure(ENDED_EARLY);
      const reply = isObject(body) && protocol.read(body, request);
      return reply
        ? replyWithoutSecrets(reply, this.provider.secrets)
        : this.failure(troubleInBody(body), objectOr(body));
    } catch (error) {
      if (!deadline.signal.aborted) return this.failure(troubleThrown(error));
      const fault = signal.aborted ? 'aborted' : 'timeout';
      const said = signal.aborted
        ? 'was interrupted.'
        : `did not finish its reply within ${seconds} s (timeout_seconds).`;
      return this.failure({ fault, code: fault, said, mayBeBilled: true });
    } finally {
      deadline.end();
    }
  }

  async countInput(request: ModelRequest, signal: AbortSignal): Promise<number | null> {
    if (signal.aborted || !this.usesResponses(request)) return null;
    const deadline = startDeadline(signal, Math.min(COUNT_TIMEOUT_SECONDS, this.provider.config.timeout_seconds));
    try {
      const response = await this.post('/responses/input_tokens', countBody(this.name, request), deadline.signal);
      const tokens = objectOr(await response.json()).input_tokens;
      return typeof tokens === 'number' && Number.isSafeInteger(tokens) && tokens > 0 ? tokens : null;
    } catch {
      return null;
    } finally {
      deadline.end();
    }
  }

  private usesResponses(request: ModelRequest): boolean {
    return this.provider.config.api === 'responses' && fitsResponses(request);
  }

  private post(path: string, body: JsonObject, signal: AbortSignal): Promise<Response> {
    return this.provider.client.post(path, { body, signal }).asResponse();
  }

  private async collect(
    protocol: Protocol,
    response: Response,
    onText: (text: string) => void,
  ): Promise<JsonObject | null> {
    const live = new LiveText(this.provider.secrets, onText);
    const body = await protocol.collect(eventData(response), live.add);
    if (body) live.flush();
    return body;
  }

  private failure(
    { fault, code, said, mayBeBilled, retryAfterMs = null }: Trouble,
    body: JsonObject = {},
  ): ModelFailure {
    const { name, secrets } = this.provider;
    // Secrets go first: cutting could leave half of one, which would no longer be recognised.
    const whole = withoutSecrets(`${name} ${said}`, secrets);
    const message = whole.length > MAX_ERROR_LENGTH ? `${whole.slice(0, MAX_ERROR_LENGTH - 1)}…` : whole;
    return {
      kind: 'failure',
      fault,
      error: { code: withoutSecrets(code, secrets), message },
      mayBeBilled,
      retryAfterMs,
      ...billingOf(body),
    };
  }
}

/** Not `AbortSignal.any` with `.timeout`: those keep a timer and a reference alive long after the call. */
function startDeadline(outer: AbortSignal, seconds: number): { signal: AbortSignal; end(): void } {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const timer = setTimeout(abort, Math.min(seconds * 1000, LONGEST_TIMER_MS));
  outer.addEventListener('abort', abort);
  return {
    signal: controller.signal,
    end(): void {
      clearTimeout(timer);
      outer.removeEventListener('abort', abort);
    },
  };
}

/** The client's `Stream` hides both [DONE] and an abort, which are what tell a whole reply from a part. */
async function* eventData(response: Response): AsyncGenerator<string> {
  for await (const { data } of serverSentEvents(response, new AbortController())) if (data) yield data;
}

function jsonOrText(text: string): unknown {
  return parseJson(text) ?? text;
}
