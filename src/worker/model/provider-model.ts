import type { ProviderConfig } from '../../shared/config/config.js';
import type { Hide } from '../../shared/config/secrets.js';
import type { JsonObject } from '../../shared/domain/messages.js';
import type { Model, ModelFailure, ModelReply, ModelRequest } from '../agent/model-port.js';
import type { Signal } from '../agent/signal.js';
import type { CachePlanner } from './cache/cache-planner.js';
import type { LiveCache } from './cache/live-cache.js';
import { Concessions, type RefusedFields } from './concessions.js';
import { troubleThrown } from './faults/thrown.js';
import { type Trouble, toFailure } from './faults/trouble.js';
import { LiveText, replyWithoutSecrets } from './hide-secrets.js';
import { isFromOllama, unlessInputDropped } from './ollama-window.js';
import { outcomeOf, type Received } from './outcome.js';
import type { Call, Collector, Protocol } from './protocol.js';
import { requestIdIn } from './request-id.js';
import { type Stamp, stamped, transcriptFor } from './stamp.js';
import { BodyEncoder } from './transport/body-encoder.js';
import { Deadline } from './transport/deadline.js';
import type { Exchange, Post } from './transport/post.js';
import type { ProviderRoutes } from './transport/provider-routes.js';
import { isStream, streamReader, wholeBodyReader } from './transport/read-body.js';
import { objectOr } from './untrusted-json.js';

export interface Provider {
  name: string;
  config: ProviderConfig;
  protocol: Protocol;
  postFor(body: JsonObject): Post;
  refusedFields: RefusedFields;
  /** For calls that are answered at once, and for those on the batch tier. */
  cache: { live: LiveCache; rounds: CachePlanner } | undefined;
  secrets: readonly string[];
  /** For what a model writes, where a secret that is an ordinary word may stand. */
  hideInContent: Hide;
  routes: ProviderRoutes;
}

/** A count is only an aid, so it is not worth a long wait. */
const COUNT_TIMEOUT_SECONDS = 15;
/** Flex calls are slow. This makes the usual time-out the 15 minutes that OpenAI advises. */
const FLEX_PATIENCE = 1.5;
const NO_HEADERS = new Map<string, string>();
const NOT_CALLED: Trouble = { fault: 'aborted', code: 'aborted', said: 'was not called.', mayBeBilled: false };
const INTERRUPTED: Trouble = { fault: 'aborted', code: 'aborted', said: 'was interrupted.', mayBeBilled: true };
const ENDED_EARLY: Trouble = {
  fault: 'transient',
  code: 'stream_ended_early',
  said: 'ended its stream before the reply was complete.',
  mayBeBilled: true,
};

/** A provider's model, as one run of a job calls it. */
export class ProviderModel implements Model {
  readonly concessions: Concessions;
  readonly author: string;
  private readonly encoder = new BodyEncoder();

  constructor(
    readonly provider: Provider,
    private readonly name: string,
  ) {
    this.concessions = new Concessions(provider.protocol, provider.refusedFields, name);
    this.author = `${provider.config.api} ${provider.name}:${name}`;
  }

  async call(
    given: ModelRequest,
    signal: Signal,
    onText?: (text: string) => void,
    unlessSent: Signal = signal,
  ): Promise<ModelReply | ModelFailure> {
    const { protocol, cache, hideInContent } = this.provider;
    const request = this.labelled(given);
    const cached = cache && (await cache.live.begin(this.author, request, unlessSent));
    const call = { cache: cached?.plan, ...this.callOf(request, onText !== undefined) };
    const body = protocol.body(call);
    // Filled in as the response comes. One that breaks off still has its headers.
    const heard: Received = { status: 0, headers: NO_HEADERS, body: undefined, hadOutput: undefined };
    let outcome =
      signal.aborted || unlessSent.aborted ? NOT_CALLED : await this.send(call, body, heard, signal, onText);
    if ('message' in outcome && isFromOllama(heard.body))
      outcome = await this.checkedWithOllama(given, outcome, signal);
    cached?.end('message' in outcome ? outcome : undefined);
    const result = this.resultOf(outcome, request, { call, body, stamp: cached?.stamp });
    return Object.assign(result, { requestId: requestIdIn(heard, hideInContent) });
  }

  /** Makes what came back fit to store, and learns from it what the provider takes. */
  resultOf(
    outcome: ModelReply | Trouble,
    request: ModelRequest,
    { call, body, stamp }: { call: Call; body: JsonObject; stamp: Omit<Stamp, 'author'> | undefined },
  ): ModelReply | ModelFailure {
    const { name, secrets, hideInContent } = this.provider;
    if ('message' in outcome) {
      this.concessions.confirm();
      const reply = replyWithoutSecrets(outcome, hideInContent);
      return Object.assign(reply, { message: stamped(reply.message, { author: this.author, ...stamp }) });
    }
    const mayMend = this.concessions.concede(outcome, call, body, request.maxOutputTokens !== null);
    return toFailure(mayMend ? { ...outcome, fault: 'call_again' } : outcome, name, secrets);
  }

  async countInput(request: ModelRequest, signal: Signal): Promise<number | null> {
    const { config, protocol } = this.provider;
    if (signal.aborted || !protocol.counting) return null;
    const { path, body, read } = protocol.counting;
    const deadline = new Deadline(signal, Math.min(COUNT_TIMEOUT_SECONDS, config.timeout_seconds));
    try {
      const sent = body(this.callOf(this.labelled(request), false));
      const tokens = read(objectOr(await this.post(path, sent, deadline, ({ status }) => wholeBodyReader(status))));
      return typeof tokens === 'number' && Number.isSafeInteger(tokens) && tokens > 0 ? tokens : null;
    } catch {
      return null;
    } finally {
      deadline.end();
    }
  }

  callOf(given: ModelRequest, stream: boolean): Call {
    const request = {
      ...given,
      messages: transcriptFor(this.author, given.messages),
      maxOutputTokens: given.maxOutputTokens ?? this.concessions.made.requiredCap,
    };
    const refusedFields = this.concessions.refusedFields();
    return { provider: this.provider.config, model: this.name, request, stream, refusedFields };
  }

  private labelled(request: ModelRequest): ModelRequest {
    return { ...request, messages: this.encoder.labelled(request.messages) };
  }

  /** `request` must have its tool results in full, since a label would fit any window. */
  private async checkedWithOllama(
    request: ModelRequest,
    reply: ModelReply,
    signal: Signal,
  ): Promise<ModelReply | Trouble> {
    const { config, protocol, routes } = this.provider;
    const sent = protocol.body(this.callOf(request, false));
    const deadline = new Deadline(signal, config.timeout_seconds);
    const outcome = await unlessInputDropped(routes, sent, reply, deadline.toAbortSignal()).finally(() =>
      deadline.end(),
    );
    const { usage, reportedCostUsd, serviceTier } = reply;
    // A reply that has not been checked must not be stored for the next run.
    return signal.aborted ? { ...INTERRUPTED, billing: { usage, reportedCostUsd, serviceTier } } : outcome;
  }

  private post(path: string, body: JsonObject, deadline: Deadline, readerFor: Exchange['readerFor']): Promise<unknown> {
    const asksForStream = body.stream === true;
    return this.provider.postFor(body)({ path, body: this.encoder.encode(body), asksForStream, deadline, readerFor });
  }

  private async send(
    call: Call,
    body: JsonObject,
    heard: Received,
    signal: Signal,
    onText: (text: string) => void = () => {},
  ): Promise<ModelReply | Trouble> {
    const { protocol, secrets } = this.provider;
    const seconds = call.provider.timeout_seconds * (call.request.params.service_tier === 'flex' ? FLEX_PATIENCE : 1);
    const deadline = new Deadline(signal, seconds);
    let stream: { live: LiveText; collector: Collector } | undefined;
    try {
      heard.body = await this.post(protocol.path, body, deadline, (head) => {
        heard.status = head.status;
        heard.headers = head.headers;
        if (!isStream(head, call.stream)) return wholeBodyReader(head.status);
        const live = new LiveText(secrets, onText);
        stream = { live, collector: protocol.collector(live.add) };
        return streamReader(stream.collector);
      });
      if (stream && !stream.collector.hasEnded()) return ENDED_EARLY;
      heard.hadOutput = stream?.collector.hadOutput;
      const outcome = outcomeOf(protocol, call, heard);
      if ('message' in outcome) stream?.live.flush();
      return outcome;
    } catch (error) {
      if (signal.aborted) return INTERRUPTED;
      if (!deadline.aborted) return troubleThrown(error);
      const said = `did not finish its reply within ${seconds} s (timeout_seconds).`;
      return { fault: 'timeout', code: 'timeout', said, mayBeBilled: true };
    } finally {
      deadline.end();
    }
  }
}
