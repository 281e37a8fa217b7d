import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { parseJson } from '../../shared/domain/json.js';
import { invalid, Refusal } from '../../shared/domain/refusal.js';
import { MAX_JOB_BYTES, refuseCostlyJson } from '../../shared/domain/sizes.js';
import { limitedBody } from '../input/spool.js';
import { decodeUtf8 } from '../input/text.js';

/** An empty body is `{}`. The content type is not looked at, since `curl -d` sends the wrong one. */
export async function readJsonBody(request: IncomingMessage): Promise<unknown> {
  const tooLarge = (): Refusal => new Refusal('too_large', `A request may be at most ${MAX_JOB_BYTES / 2 ** 20} MB.`);
  const json = await text(decodeUtf8(limitedBody(request, MAX_JOB_BYTES, tooLarge), null));
  refuseCostlyJson(json);
  try {
    return parseJson(json || '{}');
  } catch (error) {
    throw invalid(null, `The body is not valid JSON (${(error as Error).message}).`);
  }
}
