import type { TokenUsage } from '../../shared/domain/job.js';
import { isJsonObject, stringifyJson } from '../../shared/domain/json.js';
import type { ToolCall } from '../../shared/domain/messages.js';
import type { Billing, ModelReply } from '../agent/model-port.js';
import type { Trouble } from './faults/trouble.js';
import type { Draft } from './protocol.js';
import type { ReplyEnding } from './provider-words.js';
import { type Cap, endingNamed, fillsWindowExactly, stoppedAtCap, stoppedAtWindow } from './reply-ending.js';
import { jsonOrNothing, stringOr } from './untrusted-json.js';

const MAX_TOOL_CALLS = 1000;

/** Checks a draft of any protocol, and decides how it ended. */
export function toReply(draft: Draft, billing: Billing, cap: Cap | null, hasTools: boolean): ModelReply | Trouble {
  const { message, calls } = draft;
  const { usage } = billing;
  const named = endingNamed(draft.reasons);
  const unusable = (fault: Trouble['fault'], code: string, said: string): Trouble => {
    return { fault, code, said, mayBeBilled: true, billing };
  };
  if (named === 'garbled' || named === 'broken') {
    return unusable(
      named === 'garbled' ? 'garbled' : 'transient',
      'unreadable_reply',
      `ended its reply with "${reasonsOf(draft)}".`,
    );
  }
  if (named === 'calls' && calls.length === 0 && hasTools) {
    return unusable('garbled', 'unreadable_reply', 'said that its model called a tool, but sent no call.');
  }
  if (calls.length > MAX_TOOL_CALLS) {
    return unusable('this_job', 'reply_too_large', `sent more than ${MAX_TOOL_CALLS} tool calls in one reply.`);
  }

  const reachedCap = cap !== null && usage !== null && usage.output >= cap.sent;
  const checked = calls.map((call, i) => argumentsOf(call.arguments, named === 'cut' || (reachedCap && !calls[i + 1])));
  const malformedCalls = [...checked.keys()].filter((position) => checked[position] === null);
  if (calls.length > 0) message.tool_calls = calls.map((call, i) => toolCallOf(call, checked[i] ?? '{}'));
  else message.content ??= '';

  const finish = finishOf(draft, named, usage, cap, reachedCap && checked.at(-1) === null);
  const { reportedCostUsd, serviceTier } = billing;
  const reply: ModelReply = { kind: 'reply', message, finish, malformedCalls, usage, reportedCostUsd, serviceTier };
  if (finish === 'refusal') reply.reason = reasonsOf(draft);
  return reply;
}

function reasonsOf({ reasons }: Draft): string {
  return reasons.filter(Boolean).join(', ').slice(0, 100);
}

function finishOf(
  { calls, hidesCuts }: Draft,
  named: ReplyEnding | undefined,
  usage: TokenUsage | null,
  cap: Cap | null,
  lastCallWasCut: boolean,
): ModelReply['finish'] {
  if (named === 'refusal' || named === 'context_full') return named;
  if (named === 'cut') return usage && stoppedAtWindow(usage, cap) ? 'context_full' : 'length';
  // The provider's word is not enough: some say "tool_calls", "stop" or "completed" of what the cap cut off.
  if (calls.length > 0) return lastCallWasCut ? 'length' : 'tool_calls';
  if (cap && usage && stoppedAtCap(usage, cap, named !== undefined)) return 'length';
  return hidesCuts && usage && fillsWindowExactly(usage) ? 'context_full' : 'stop';
}

function toolCallOf(call: Draft['calls'][number], json: string): ToolCall {
  // A name that no tool could have would make a strict provider refuse the next request.
  const name = stringOr(call.name)
    .slice(0, 64)
    .replace(/[^\w-]/g, '_');
  return {
    id: stringOr(call.id),
    type: 'function',
    function: { name: name || 'unnamed', arguments: json },
    ...call.extras,
  };
}

/** The text of a JSON object, or null. Nothing at all means "no arguments", unless the cap may be the cause. */
function argumentsOf(given: unknown, mayBeCut: boolean): string | null {
  if (isJsonObject(given)) return stringifyJson(given);
  const text = given ?? '';
  if (typeof text !== 'string') return null;
  if (text.trim() === '') return mayBeCut ? null : '{}';
  if (text.trim() === 'null') return '{}';
  // Of text that is too costly to parse the model is told, as of any arguments that cannot be used.
  return isJsonObject(jsonOrNothing(text)) ? text : null;
}
