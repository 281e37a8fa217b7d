import { type AssistantMessage, type JsonObject, RESPONSE_ITEMS } from '../../shared/domain/messages.js';
import type { ModelReply, ModelRequest } from '../agent/model-port.js';
import { billingOf } from './billing.js';
import { objectOr, objectsIn, type Protocol, stringOr } from './protocol.js';
import { toReply } from './reply.js';
import { responsesBody } from './responses-request.js';

const LAST_EVENTS = new Set(['response.completed', 'response.incomplete', 'response.failed']);

export const responsesProtocol: Protocol = { path: '/responses', body: responsesBody, collect, read };

async function collect(events: AsyncIterable<string>, onText: (text: string) => void): Promise<JsonObject | null> {
  let body: JsonObject | null = null;
  const items: unknown[] = [];
  for await (const data of events) {
    // Reading on to the end keeps the connection for the next call.
    if (body || data.startsWith('[DONE]')) continue;
    const event = objectOr(JSON.parse(data));
    if (event.type === 'error' || event.error) return { error: event.error ?? event };
    if (event.type === 'response.output_text.delta') onText(stringOr(event.delta));
    else if (event.type === 'response.output_item.done') items.push(event.item);
    else if (LAST_EVENTS.has(stringOr(event.type))) body = objectOr(event.response);
  }
  return body && objectsIn(body.output).length === 0 ? { ...body, output: items } : body;
}

function read(body: JsonObject, request: ModelRequest): ModelReply | null {
  const { status = 'completed' } = body;
  if (body.error || !Array.isArray(body.output) || (status !== 'completed' && status !== 'incomplete')) return null;

  const items = objectsIn(body.output);
  const messages = items.filter((item) => item.type === 'message');
  // Commentary may come before the answer.
  const answers = messages.filter((item) => item.phase === 'final_answer');
  const parts = (answers.length > 0 ? answers : messages).flatMap((item) => objectsIn(item.content));
  const content = parts.map((part) => stringOr(part.text ?? part.refusal)).join('') || null;
  const message: AssistantMessage = { role: 'assistant', content, [RESPONSE_ITEMS]: items.flatMap(kept) };
  const calls = items
    .filter((item) => item.type === 'function_call')
    .map((item) => ({ id: item.call_id, name: item.name, arguments: item.arguments }));
  const refused =
    objectOr(body.incomplete_details).reason === 'content_filter' || parts.some((part) => part.type === 'refusal');
  return toReply({ message, calls, cut: status === 'incomplete', refused }, billingOf(body), request.maxOutputTokens);
}

function kept(item: JsonObject): JsonObject[] {
  if (item.type === 'function_call') return [{ type: item.type, id: item.id }];
  // Nothing is stored at the provider, so it cannot look up reasoning that is only an id.
  if (item.type === 'reasoning' && !item.encrypted_content && objectsIn(item.content).length === 0) return [];
  return [item];
}
