import type { PaidCall, ReplyEntry } from '../../shared/domain/log.js';
import type { ModelReply } from './model-port.js';
import { whatCallerOwes } from './plan-call.js';
import type { Run } from './run.js';

/** A reply as the log keeps it: each tool call has an id of its own, and those that need the caller are marked. */
export function describeReply(run: Run, reply: ModelReply, finish: ReplyEntry['finish'], paid: PaidCall): ReplyEntry {
  const { message, reason } = reply;
  const turn = run.conversation.invocation.used.turns + 1;
  const entry: ReplyEntry = Object.assign({ type: 'model.reply' as const, turn, message, reason, finish }, paid);
  if (!message.tool_calls?.length) return entry;

  const taken = new Set<string>();
  const malformed: string[] = [];
  const asks: [string, 'result' | 'approval'][] = [];
  const calls = message.tool_calls.map((sent, i) => {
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
  entry.message = { ...message, tool_calls: calls };
  if (malformed.length > 0) entry.malformed = malformed;
  if (asks.length > 0) entry.asks = Object.fromEntries(asks);
  return entry;
}
