import type { JsonObject } from '../../../shared/domain/messages.js';
import { jsonIn, objectOr } from '../untrusted-json.js';

/** An event's data. That of an error event is always under `error`, in whatever form it came. */
export function dataOf({ event, data }: { event?: string; data: string }): JsonObject {
  const json = jsonIn(data);
  const fields = objectOr(json);
  if (event === 'error' || fields.type === 'error' || fields.object === 'error') {
    return fields.error ? fields : { error: json ?? data };
  }
  // Leaving it out could drop a piece from the middle of the answer.
  if (json === undefined) throw new Error('an event of its stream is not JSON.');
  return Array.isArray(json) ? objectOr(json[0]) : fields;
}
