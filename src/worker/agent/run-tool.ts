import { toolResult } from '../../shared/domain/log.js';
import { toUsd } from '../../shared/domain/money.js';
import type { Hold, Settlement } from './journal-port.js';
import type { Task } from './plan-call.js';
import type { Outcome, Run } from './run.js';
import type { RunnableTool, ToolOutcome } from './tool-port.js';

type Failure = ToolOutcome['failure'];

/** Where it is safe, a tool that is down gets this many more tries before the model of a batch's job is told. */
const RETRIES_IN_A_BATCH = 2;
/** A 503 is not among them: a proxy also sends it when the tool behind it breaks off. */
const DID_NOT_ACT: readonly Failure[] = ['unreachable', 'denied', 'throttled'];
/** As in a restart or a burst. */
const OFTEN_BRIEF: readonly Failure[] = ['unreachable', 'throttled', 'overloaded'];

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
  if (!tool.idempotent && DID_NOT_ACT.includes(failure)) journal.record({ type: 'tool.unsent', tool_call_id: call.id });
  if (failure && signal.aborted) return undefined;

  if (run.inBatch && (failure === null || failure === 'rejected')) journal.report({ tool: tool.source });
  else if (run.inBatch) {
    const retry = reportFailure(run, tool, { content, failure });
    if (retry) return retry;
  }
  const fee = settlement?.used?.cost;
  journal.record({ ...toolResult(call, content, failure !== null), cost_usd: fee ? toUsd(fee) : undefined });
  return undefined;
}

/** A model that is told of an outage answers without the tool, and nobody is watching a batch for such guesses. */
function reportFailure(run: Run, tool: RunnableTool, { content, failure }: ToolOutcome): Outcome | undefined {
  const detail = `The tool ${tool.definition.function.name} keeps failing: ${content.slice(0, 300)}`;
  const retry: Outcome = { kind: 'park', awaits: 'tool_retry', detail };
  const mayRepeat = failure !== 'error' && (tool.idempotent || DID_NOT_ACT.includes(failure));
  // Tries are a second apart. A tool gets as long to come back as to answer, before it counts towards a pause.
  const quietTries = OFTEN_BRIEF.includes(failure) ? tool.config.timeout_seconds : 0;
  if (mayRepeat && run.toolTries < quietTries) return retry;

  const cause = failure === 'error' ? causeOf(content) : 'down';
  const will_retry = failure === 'unreachable' || undefined;
  run.journal.report({ tool: tool.source, cause, detail, will_retry });
  return will_retry || (mayRepeat && run.toolTries < quietTries + RETRIES_IN_A_BATCH) ? retry : undefined;
}

/** Request ids, times and ports differ from one failure to the next, and would hide that the cause is the same. */
function causeOf(message: string): string {
  return `error ${message.slice(0, 300)}`
    .split(/\s+/, 12)
    .filter((word) => !/\d/.test(word))
    .join(' ');
}

function settlementOf(hold: Hold, failure: Failure): Settlement {
  if (failure === null || failure === 'error')
    return { hold: hold.id, used: { input: 0, cached: 0, output: 0, cost: hold.usd } };
  return { hold: hold.id, unconfirmed: (failure === 'lost' && hold.usd > 0) || undefined };
}
