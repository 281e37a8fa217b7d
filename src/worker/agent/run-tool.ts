import { toolResult } from '../../shared/domain/log.js';
import { toUsd } from '../../shared/domain/money.js';
import type { Hold, Settlement } from './journal-port.js';
import type { Task } from './plan-call.js';
import type { Outcome, Run } from './run.js';
import type { RunnableTool, ToolOutcome } from './tool-port.js';

/** An idempotent tool that is down gets this many more tries before the model of a batch's job is told. */
const RETRIES_IN_A_BATCH = 2;

/** Makes one call and records what came of it. Returns an outcome if the call should be made again later. */
export async function runTool(
  run: Run,
  { call, tool, args }: Task<RunnableTool>,
  hold: Hold | undefined,
): Promise<Outcome | undefined> {
  const { journal, signal } = run;
  const { content, failure } = await tool.run(args, { signal, idempotencyKey: `${run.jobId}:${call.id}` });
  const settlement = hold && settlementOf(hold, failure);
  if (settlement) journal.settle(settlement);
  if (failure === 'unreachable' && !tool.idempotent) journal.record({ type: 'tool.unsent', tool_call_id: call.id });
  if (failure && signal.aborted) return undefined;

  if (run.inBatch) {
    const detail = `The tool ${call.function.name} keeps failing: ${content.slice(0, 300)}`;
    const isDown = failure === 'down' || failure === 'lost' || failure === 'unreachable';
    // A model that is told of an outage answers without the tool, and nobody is watching a batch for such guesses.
    if (failure === 'unreachable' || (isDown && tool.idempotent && run.failures < RETRIES_IN_A_BATCH)) {
      journal.report({ tool: tool.source, cause: 'down', detail, will_retry: failure === 'unreachable' || undefined });
      return { kind: 'park', awaits: 'tool_retry', detail };
    }
    const cause = isDown ? 'down' : failure === 'error' ? causeOf(content) : undefined;
    journal.report({ tool: tool.source, cause, detail: cause && detail });
  }
  const fee = settlement?.used?.cost;
  journal.record({ ...toolResult(call, content, failure !== null), cost_usd: fee ? toUsd(fee) : undefined });
  return undefined;
}

/** Request ids, times and ports differ from one failure to the next, and would hide that the cause is the same. */
function causeOf(message: string): string {
  return `error ${message.slice(0, 300)}`
    .split(/\s+/, 12)
    .filter((word) => !/\d/.test(word))
    .join(' ');
}

function settlementOf(hold: Hold, failure: ToolOutcome['failure']): Settlement {
  if (failure === null || failure === 'error')
    return { hold: hold.id, used: { input: 0, cached: 0, output: 0, cost: hold.usd } };
  return { hold: hold.id, unconfirmed: (failure === 'lost' && hold.usd > 0) || undefined };
}
