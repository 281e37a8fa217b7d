import type { Conversation } from '../domain/conversation.js';
import type { Message } from '../domain/messages.js';

export const DEFAULT_OUTPUT_CAP = 8192;
/** Some providers raise a smaller cap to this. */
export const LEAST_OUTPUT_CAP = 16;
/** Above the dearest image that any provider documents. */
const IMAGE_TOKENS = 50_000;

/** A token is at least a byte, so this is also the most tokens that a message can be. */
export function messageBytes(message: Message): number {
  if (!Array.isArray(message.content)) return jsonBytes(message);
  const content = message.content.filter((part) => part.type !== 'image_url');
  return jsonBytes({ ...message, content }) + (message.content.length - content.length) * IMAGE_TOKENS;
}

export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

export interface InputBound {
  requestBytes: number;
  /** The provider cannot bill more input than this. */
  tokens: number;
  /** A fair guess, for rate limits. */
  likelyTokens: number;
}

/** Bounds the input of a conversation's next call, measuring each message once. */
export class InputMeter {
  private measuredMessages = 0;

  /** `bytes` starts as the size of everything in a request but its messages. */
  constructor(
    private bytes: number,
    private readonly marginTokens: number,
  ) {}

  bound({ messages, measured }: Conversation): InputBound {
    while (this.measuredMessages < messages.length)
      this.bytes += messageBytes(messages[this.measuredMessages++] as Message) + 1;
    const known = measured?.tokens ?? 0;
    const addedBytes = Math.max(0, this.bytes - (measured?.requestBytes ?? 0));
    return {
      requestBytes: this.bytes,
      tokens: known + addedBytes + (measured ? 0 : this.marginTokens),
      likelyTokens: known + Math.ceil(addedBytes / 4),
    };
  }
}
