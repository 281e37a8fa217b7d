import { Refusal } from './refusal.js';

export const MAX_BATCH_ROWS = 100_000;
export const MAX_BATCH_BYTES = 200 * 1024 * 1024;
/** A row is stored with both its data and the prompt that was made from it. */
export const MAX_FILLED_BATCH_BYTES = 500 * 1024 * 1024;
export const MAX_JOB_BYTES = 8 * 1024 * 1024;
export const MAX_JSON_DEPTH = 64;

export function refuseDeepJson(value: unknown, depth = 1): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth > MAX_JSON_DEPTH) {
    throw new Refusal('invalid_request', `JSON may be nested at most ${MAX_JSON_DEPTH} levels deep.`);
  }
  for (const child of Object.values(value)) refuseDeepJson(child, depth + 1);
}
