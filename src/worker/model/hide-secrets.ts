import { type Hide, hiderOf, secretsInContent } from '../../shared/config/secrets.js';
import { isJsonObject, parseJson, stringifyJson } from '../../shared/domain/json.js';
import type { ModelReply } from '../agent/model-port.js';

/** Some proxies report a wrong key as an ordinary reply, and quote it. */
export function replyWithoutSecrets(reply: ModelReply, hide: Hide): ModelReply {
  if (!holdsSecret(reply.message, hide)) return reply;
  const hideInText = (_key: string, value: unknown): unknown => (typeof value === 'string' ? hide(value) : value);
  return { ...reply, message: parseJson(stringifyJson(reply.message, hideInText)) };
}

function holdsSecret(value: unknown, hide: Hide): boolean {
  if (typeof value === 'string') return hide(value) !== value;
  if (Array.isArray(value)) return value.some((item) => holdsSecret(item, hide));
  if (isJsonObject(value)) for (const key in value) if (holdsSecret(value[key], hide)) return true;
  return false;
}

/** Passes live text on. A secret comes in pieces, so an end that could be the start of one waits for the next. */
export class LiveText {
  private held = '';
  private readonly secrets: string[];
  private readonly hide: Hide;

  constructor(
    configured: readonly string[],
    private readonly send: (text: string) => void,
  ) {
    this.secrets = secretsInContent(configured);
    this.hide = hiderOf(this.secrets);
  }

  readonly add = (piece: string): void => {
    const text = this.hide(this.held + piece);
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
