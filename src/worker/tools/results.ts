import { inspect } from 'node:util';
import { type Hide, hiderOf, secretsInContent } from '../../shared/config/secrets.js';
import { EMPTY_RESULT } from '../../shared/domain/conversation.js';
import type { ToolOutcome } from '../agent/tool-port.js';
import { basicCredentials } from '../basic-credentials.js';

/** Keeps the first `maxBytes` of a result, in whole characters, and says so if there was more. */
export function cutResult(text: string, maxBytes: number): string {
  return Buffer.byteLength(text) <= maxBytes ? text : markedAsCut(text, maxBytes);
}

function markedAsCut(text: string, maxBytes: number): string {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(maxBytes));
  return `${text.slice(0, read)}\n[Cut: the result is longer than the limit of ${maxBytes} bytes.]`;
}

/** Makes one tool's raw text fit to be stored and shown to a model. */
export class Results {
  /** How much of a stream to read: enough past the limit to recognise a secret that lies across it. */
  readonly readBytes: number;
  private readonly longestSecretBytes: number;
  private readonly hideInResult: Hide;
  private readonly hideInFailure: Hide;

  constructor(
    private readonly maxBytes: number,
    secrets: string[],
    address?: string,
  ) {
    const url = address === undefined ? undefined : new URL(address);
    const inResults = secretsInContent(url?.password ? [...secrets, basicCredentials(url)] : secrets);
    const inFailures = url ? [...inResults, url.href, ...secretsInContent([url.host])] : inResults;
    this.hideInResult = hiderOf(inResults);
    this.hideInFailure = hiderOf(inFailures);
    this.longestSecretBytes = Math.max(0, ...inFailures.map((secret) => encodeURIComponent(secret).length));
    this.readBytes = maxBytes + this.longestSecretBytes;
  }

  whole(text: string, failure: ToolOutcome['failure']): ToolOutcome {
    const content = text.trim() ? cutResult(this.hide(text, failure), this.maxBytes).toWellFormed() : EMPTY_RESULT;
    return { content, failure };
  }

  /** For text whose end was never read. It may stop in the middle of a secret, so its tail is dropped. */
  partial(text: string, failure: ToolOutcome['failure']): ToolOutcome {
    const hidden = this.hide(text, failure);
    const head = Buffer.from(hidden).subarray(0, Math.max(0, Buffer.byteLength(hidden) - this.longestSecretBytes));
    return { content: markedAsCut(new TextDecoder().decode(head, { stream: true }), this.maxBytes), failure };
  }

  hide(text: string, failure: ToolOutcome['failure']): string {
    return failure ? this.hideInFailure(text) : this.hideInResult(text);
  }
}

/** Tools are other people's code, and may throw anything. */
export function messageOf(thrown: unknown): string {
  if (typeof thrown === 'string') return thrown;
  return thrown instanceof Error ? thrown.message : inspect(thrown);
}
