import { isJsonObject, stringifyJson } from '../../../shared/domain/json.js';
import type { JsonObject } from '../../../shared/domain/messages.js';
import type { Complaint } from '../protocol.js';
import { objectOr, objectsIn, stringOr } from '../untrusted-json.js';

/** Errors come as `{error: {…}}`, `{error: "…"}`, `{detail}`, flat, as plain text, or any of those in an array. */
export function complaintIn(body: unknown): Complaint {
  const outer = Array.isArray(body) ? body[0] : body;
  if (!isJsonObject(outer)) return complaintIn({ message: outer || 'no message.' });
  const error = isJsonObject(outer.error) ? outer.error : outer;
  return {
    kind: 'complaint',
    code: stringOr(error.code) || stringOr(objectOr(error.details).error_code),
    type: stringOr(error.type) || stringOr(error.status),
    param: stringOr(error.param),
    message: messageOf(error),
    status: [error.code, error.status, error.status_code].map(statusIn).find(Boolean),
    retryAfterMs: retryDelayMs(error),
  };
}

function messageOf(error: JsonObject): string {
  const own = error.message ?? error.error ?? error.detail ?? error;
  const text = typeof own === 'string' ? own : stringifyJson(own);
  // A router puts the words of the provider behind it here.
  const upstream = stringOr(objectOr(error.metadata).raw);
  return upstream ? `${text}: ${upstream}` : text;
}

function statusIn(value: unknown): number | undefined {
  const status = typeof value === 'string' || typeof value === 'number' ? Number(value) : 0;
  return status >= 400 && status < 600 ? status : undefined;
}

/** Google's RetryInfo, as in "3.5s". */
function retryDelayMs({ details }: JsonObject): number | undefined {
  return objectsIn(details)
    .map(({ retryDelay }) => Number.parseFloat(stringOr(retryDelay)) * 1000)
    .find(Number.isFinite);
}
