import type { ReplyEntry } from '../../shared/domain/log.js';
import type { AssistantMessage } from '../../shared/domain/messages.js';
import type { ModelReply } from './model-port.js';
import { whatCallerOwes } from './plan-call.js';
import type { Run } from './run.js';

/** A reply as the log keeps it: each tool call has an id of its own, and those that need the caller are marked. */
export function describeReply(
  run: Run,
  reply: ModelReply,
): Pick<ReplyEntry, 'turn' | 'message' | 'reason' | 'malformed' | 'asks'> {
  const turn = run.conversation.invocation.used.turns + 1;
  if (!reply.message.tool_calls?.length) return { turn, message: reply.message, reason: reply.reason };

  const taken = new Set<string>();
  const malformed: string[] = [];
  const asks: [string, 'result' | 'approval'][] = [];
  const calls = reply.message.tool_calls.map((sent, i) => {
    const isMalformed = reply.malformedCalls.includes(i);
    const owed = isMalformed ? undefined : whatCallerOwes(run.tools, sent);
    // A parent shows the pending calls of all its sub-agents, so those need ids that no sibling can have.
    const keepsId =
      sent.id && !taken.has(sent.id) && !run.conversation.callIds.has(sent.id) && !(owed && run.isSubAgent);
    const call = keepsId ? sent : { ...sent, id: run.newCallId() };
    taken.add(call.id);
    if (isMalformed) malformed.push(call.id);
    if (owed) asks.push([call.id, owed]);
    return call;
  });
  const message: AssistantMessage = { ...reply.message, tool_calls: calls };
  return {
    turn,
    message,
    reason: reply.reason,
    malformed: malformed.length > 0 ? malformed : undefined,
    asks: asks.length > 0 ? Object.fromEntries(asks) : undefined,
  };
}
