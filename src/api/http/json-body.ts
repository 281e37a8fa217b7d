import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { parseJson } from '../../shared/domain/json.js';
import { invalid, Refusal } from '../../shared/domain/refusal.js';
import { MAX_JOB_BYTES, refuseCostlyJson } from '../../shared/domain/sizes.js';
import { limitedBody } from '../input/spool.js';
import { decodeUtf8 } from '../input/text.js';

/** The content type is not looked at, since `curl -d` sends the wrong one. */
export async function readBodyText(request: IncomingMessage): Promise<string> {
  const tooLarge = (): Refusal => new Refusal('too_large', `A request may be at most ${MAX_JOB_BYTES / 2 ** 20} MB.`);
  return text(decodeUtf8(limitedBody(request, MAX_JOB_BYTES, tooLarge), null));
}

/** An empty body is `{}`. */
export function parseJsonBody(json: string): unknown {
  refuseCostlyJson(json);
  try {
    return parseJson(json || '{}');
  } catch (error) {
    throw invalid(null, `The body is not valid JSON (${(error as Error).message}).`);
  }
}
