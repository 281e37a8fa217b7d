import { type AssistantMessage, type JsonObject, RESPONSE_ITEMS } from '../../../shared/domain/messages.js';
import { complaintIn } from '../openai-style/complaint.js';
import type { Complaint, Draft } from '../protocol.js';
import { objectOr, objectsIn, stringOr } from '../untrusted-json.js';

export function readResponse(body: JsonObject): Draft | Complaint | null {
  if (body.error) return complaintIn(body);
  if (!Array.isArray(body.output)) return null;

  const items = objectsIn(body.output);
  const calls = items
    .filter((item) => item.type === 'function_call')
    .map((item) => ({ id: item.call_id, name: item.name, arguments: item.arguments }));
  // Commentary says what the model is about to do, and is no part of an answer.
  const messages = items.filter((item) => item.type === 'message' && (calls.length > 0 || item.phase !== 'commentary'));
  const parts = messages.flatMap((item) => objectsIn(item.content));
  const content = parts.map((part) => stringOr(part.text ?? part.refusal)).join('') || null;
  const message: AssistantMessage = { role: 'assistant', content, [RESPONSE_ITEMS]: items.flatMap(kept) };
  const reason = parts.some((part) => part.type === 'refusal') ? 'refusal' : reasonOf(body, items);
  return { kind: 'draft', message, calls, reasons: [reason], hidesCuts: !('incomplete_details' in body) };
}

/** "completed" gives no reason: some servers say it of a reply that they cut. */
function reasonOf({ status, incomplete_details }: JsonObject, items: JsonObject[]): string {
  const reason = stringOr(objectOr(incomplete_details).reason);
  if (reason) return reason;
  if (items.at(-1)?.status === 'incomplete') return 'incomplete';
  return status === 'completed' ? '' : stringOr(status);
}

function kept(item: JsonObject): JsonObject[] {
  if (item.type === 'function_call') return [{ type: item.type, id: item.id }];
  // Nothing is stored at the provider, so it cannot look up reasoning that is only an id.
  if (item.type === 'reasoning' && !item.encrypted_content && objectsIn(item.content).length === 0) return [];
  return [item];
}
