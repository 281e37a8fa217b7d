import type { AssistantMessage, JsonObject, ToolCall } from '../../shared/domain/messages.js';
import type { Billing, ModelReply } from '../agent/model-port.js';
import { isObject, parseJson, stringOr } from './protocol.js';

/** A reply as its protocol found it, before its tool calls have been checked. */
export interface Draft {
  message: AssistantMessage;
  calls: { id: unknown; name: unknown; arguments: unknown; extras?: JsonObject }[];
  cut: boolean;
  refused: boolean;
}

export function toReply(draft: Draft, billing: Billing, cap: number | null): ModelReply {
  const { message, calls } = draft;
  const reachedCap = cap !== null && billing.usage !== null && billing.usage.output >= cap;
  const malformedCalls: number[] = [];

  const toolCalls = calls.map((call, position): ToolCall => {
    const json = argumentsOf(call.arguments, draft.cut || (reachedCap && position === calls.length - 1));
    if (json === null) malformedCalls.push(position);
    // A name that no tool could have would make a strict provider refuse the next request.
    const name =
      stringOr(call.name)
        .replace(/[^\w-]/g, '_')
        .slice(0, 64) || 'unnamed';
    return { id: stringOr(call.id), type: 'function', function: { name, arguments: json ?? '{}' }, ...call.extras };
  });
  if (toolCalls.length > 0) message.tool_calls = toolCalls;
  else message.content ??= '';

  // The provider's word is not enough: some say "tool_calls" of arguments that the cap cut off.
  const cut = draft.cut || (reachedCap && malformedCalls.includes(calls.length - 1));
  return { kind: 'reply', message, finish: finishOf(draft, cut), malformedCalls, ...billing };
}

function finishOf(draft: Draft, cut: boolean): ModelReply['finish'] {
  if (draft.refused) return 'refusal';
  if (cut) return 'length';
  return draft.calls.length > 0 ? 'tool_calls' : 'stop';
}

/** The text of a JSON object, or null. Nothing at all means "no arguments", unless the cap may be the cause. */
function argumentsOf(given: unknown, mayBeCut: boolean): string | null {
  if (isObject(given)) return JSON.stringify(given);
  const text = given ?? '';
  if (typeof text !== 'string') return null;
  if (text.trim() === '') return mayBeCut ? null : '{}';
  const value = parseJson(text);
  if (value === null) return '{}';
  return isObject(value) ? text : null;
}
