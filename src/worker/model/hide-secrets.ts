import { secretsInContent, withoutSecrets } from '../../shared/config/secrets.js';
import { parseJson, stringifyJson } from '../../shared/domain/json.js';
import type { ModelReply } from '../agent/model-port.js';

/** Some proxies report a wrong key as an ordinary reply, and quote it. */
export function replyWithoutSecrets(reply: ModelReply, configured: readonly string[]): ModelReply {
  if (configured.length === 0) return reply;
  const secrets = secretsInContent(configured);
  const json = stringifyJson(reply.message);
  if (withoutSecrets(json, secrets) === json) return reply;
  const hide = (_key: string, value: unknown): unknown =>
    typeof value === 'string' ? withoutSecrets(value, secrets) : value;
  return { ...reply, message: parseJson(stringifyJson(reply.message, hide)) };
}

/** Passes live text on. A secret comes in pieces, so an end that could be the start of one waits for the next. */
export class LiveText {
  private held = '';
  private readonly secrets: string[];

  constructor(
    configured: readonly string[],
    private readonly send: (text: string) => void,
  ) {
    this.secrets = secretsInContent(configured);
  }

  readonly add = (piece: string): void => {
    const text = withoutSecrets(this.held + piece, this.secrets);
    let safe = 0;
    while (safe < text.length && !this.secrets.some((secret) => secret.startsWith(text.slice(safe)))) safe++;
    this.held = text.slice(safe);
    if (safe > 0) this.send(text.slice(0, safe));
  };

  /** Only for a stream that reached its end. */
  flush(): void {
    if (this.held) this.send(this.held);
  }
}
