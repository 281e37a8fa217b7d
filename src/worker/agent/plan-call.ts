import { type OpenCall, OUTCOME_UNKNOWN } from '../../shared/domain/conversation.js';
import type { JsonObject, ToolCall } from '../../shared/domain/messages.js';
import { readArguments } from './read-arguments.js';
import type { AgentTool, RunnableTool, Tool, Tools } from './tool-port.js';

export interface Task<Kind extends RunnableTool | AgentTool = RunnableTool | AgentTool> {
  call: ToolCall;
  tool: Kind;
  args: JsonObject;
  /** In a way that was judged its own. What failed in an outage may be meeting the same one again. */
  hasFailedBefore: boolean;
}

export type Plan =
  | { kind: 'refuse'; message: string }
  | { kind: 'await_caller' }
  | { kind: 'await_sub_agent'; jobId: string }
  | ({ kind: 'start' } & Task);

/** What to do about a tool call that has no result yet. */
export function planCall(tools: Tools, open: OpenCall): Plan {
  if (open.asks) return { kind: 'await_caller' };
  if (open.delegatedTo) return { kind: 'await_sub_agent', jobId: open.delegatedTo };
  if (open.started) return { kind: 'refuse', message: OUTCOME_UNKNOWN };
  if (open.malformed)
    return { kind: 'refuse', message: 'The arguments were not a JSON object, so the call was not made.' };
  const checked = check(tools, open.call);
  if ('message' in checked) return { kind: 'refuse', message: checked.message };
  const { tool, args } = checked;
  // The configuration may have changed since the reply was stored, and nobody was asked.
  if (tool.kind === 'caller' || (tool.config.approval && !open.approved)) {
    return { kind: 'refuse', message: 'The call needs an approval that was not asked for. Make it again.' };
  }
  return { kind: 'start', call: open.call, tool, args, hasFailedBefore: open.retries > 0 };
}

/** Nobody is asked about a call that could not be made anyway. */
export function whatCallerOwes(tools: Tools, call: ToolCall): 'result' | 'approval' | undefined {
  const tool = tools.get(call.function.name);
  if (!tool || (tool.kind !== 'caller' && !tool.config.approval) || 'message' in check(tools, call)) return undefined;
  return tool.kind === 'caller' ? 'result' : 'approval';
}

function check(tools: Tools, call: ToolCall): { tool: Tool; args: JsonObject } | { message: string } {
  const tool = tools.get(call.function.name);
  if (!tool)
    return {
      message: `There is no tool "${call.function.name}". The tools are: ${[...tools.keys()].join(', ') || 'none'}.`,
    };
  const read = readArguments(tool, call.function.arguments);
  return 'args' in read
    ? { tool, args: read.args }
    : { message: `The arguments are invalid, so the call was not made: ${read.problem}` };
}
