import { createHash } from 'node:crypto';
import { stringifyJson } from '../../../shared/domain/json.js';
import type { Message } from '../../../shared/domain/messages.js';
import { AFTER_TOOLS, type Place } from './marks.js';

/** No provider caches under 512 tokens. */
export const LEAST_LENGTH = 2000;
/** Each start is this much longer than the one before, so that a long prompt has few. */
const GROWTH = 1 + 1 / 16;
const MOST_STARTS = 200;

/** A request as far as one place. Two requests with the same digest are the same up to there. */
export interface Start extends Place {
  digest: string;
  length: number;
}

/**
 * The starts of a request that are long enough to cache, shortest first, and a digest of it all.
 * `settings` is whatever comes before the messages. With `cutsText`, a start can end at a line break inside a message.
 */
export function startsOf(
  settings: unknown,
  prompt: readonly Message[],
  cutsText: boolean,
): { starts: Start[]; digest: string } {
  const hash = createHash('sha256');
  const digest = (): string => hash.copy().digest('base64url').slice(0, 22);
  const starts: Start[] = [];
  let length = 0;
  let nextCut = LEAST_LENGTH;

  function read(text: string, place?: Place): void {
    hash.update(text);
    length += text.length;
    if (!place || length < LEAST_LENGTH || starts.length >= MOST_STARTS) return;
    starts.push({ ...place, digest: digest(), length });
    nextCut = Math.ceil(length * GROWTH);
  }

  read(stringifyJson(settings), { index: AFTER_TOOLS });
  for (const [index, message] of prompt.entries()) {
    const { role, content } = message;
    if (role === 'assistant' || typeof content !== 'string') {
      read(stringifyJson(message), role === 'assistant' ? undefined : { index });
      continue;
    }
    read(`\0${role}\0`);
    let from = 0;
    // Providers refuse a part that is only white space.
    const lastWord = cutsText && role !== 'tool' ? content.trimEnd().length : 0;
    while (from < lastWord) {
      const firstWord = from + content.slice(from).search(/\S/);
      const offset = content.indexOf('\n', Math.max(firstWord, from + nextCut - length)) + 1;
      if (offset === 0 || offset >= lastWord) break;
      read(content.slice(from, offset), { index, offset });
      from = offset;
    }
    read(`${content.slice(from)}\0`, { index });
  }
  return { starts, digest: digest() };
}
