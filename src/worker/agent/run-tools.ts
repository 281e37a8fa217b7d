import type { RateLimits } from '../../shared/config/config.js';
import type { HeldCall } from '../../shared/domain/calls.js';
import { toolResult } from '../../shared/domain/log.js';
import type { ToolCall } from '../../shared/domain/messages.js';
import { toNanos } from '../../shared/domain/money.js';
import { rateOf, refusedHold } from './holds.js';
import type { Hold } from './journal-port.js';
import { planCall, type Task } from './plan-call.js';
import { GONE, HAND_ON, type Outcome, type Run } from './run.js';
import { runTool } from './run-tool.js';
import { breakerOf, judgeFailure } from './tool-failures.js';
import type { AgentTool, RunnableTool } from './tool-port.js';

/** Answers as many of the turn's calls as can be answered now, in parallel. Returns nothing when that is all of them. */
export async function runTools(run: Run): Promise<Outcome | undefined> {
  for (const open of run.conversation.unanswered()) {
    const outcome = open.failed && (await judgeFailure(run, open, open.failed));
    if (outcome) return outcome;
  }
  const tasks: Task[] = [];
  for (const open of run.conversation.unanswered()) {
    const plan = planCall(run.tools, open);
    if (plan.kind === 'start') tasks.push(plan);
    if (plan.kind === 'refuse') run.journal.record(toolResult(open.call, plan.message, true));
    if (plan.kind === 'await_sub_agent') await collectSubAgent(run, open.call, plan.jobId);
  }
  const flight = new Flight(run);
  // Those that need no hold go first, so that none of them waits behind a rate limit.
  const free = tasks.filter((task) => !needsHold(task));
  const start = await flight.start(free);
  if (start === 'gone') return GONE;
  const inTurn = tasks.filter(needsHold);
  if (start === 'hold_first') inTurn.unshift(...free.filter(isRunnable));
  const interruption = await startInTurn(run, inTurn, flight);
  const retry = await flight.land();
  if (interruption ?? retry) return interruption ?? retry;
  if (run.signal.aborted) return HAND_ON;
  return run.conversation.unanswered().length > 0 ? { kind: 'park', awaits: 'answered' } : undefined;
}

/** Records its result, if it has ended. */
async function collectSubAgent(run: Run, call: ToolCall, jobId: string): Promise<void> {
  const tool = run.tools.get(call.function.name);
  const outcome = await run.subAgents.outcomeOf(jobId, tool?.kind === 'agent' ? tool : undefined);
  if (outcome) run.journal.record(toolResult(call, outcome.content, outcome.failure !== null));
}

function isRunnable(task: Task): task is Task<RunnableTool> {
  return task.tool.kind === 'run';
}

function isForAgent(task: Task): task is Task<AgentTool> {
  return task.tool.kind === 'agent';
}

function needsHold({ tool }: Task): boolean {
  return tool.config.usd_per_call > 0 || rateOfStarts(tool) !== undefined;
}

/** A sub-agent waits for its own place under `max_concurrent`, which leaves its parent free to show its state. */
function rateOfStarts({ kind, config }: Task['tool']): RateLimits | undefined {
  return rateOf(kind === 'agent' ? { requests_per_minute: config.requests_per_minute } : config);
}

async function startInTurn(run: Run, tasks: Task[], flight: Flight): Promise<Outcome | undefined> {
  for (const task of tasks) {
    let hold = await run.journal.hold(feeOf(task), flight.isEmpty);
    while (hold.kind === 'later') {
      await flight.nextLanding();
      if (run.handOn.aborted) return HAND_ON;
      hold = await run.journal.hold(feeOf(task), flight.isEmpty);
    }
    if (hold.kind !== 'held') return refusedHold(run, hold);
    if ((await flight.start([task], hold)) === 'gone') return GONE;
  }
  return undefined;
}

function feeOf({ tool }: Task): HeldCall {
  return {
    is_model: false,
    item: tool.source,
    input_usd: toNanos(tool.config.usd_per_call),
    input_tokens: 0,
    likely_tokens: 0,
    usd_per_output_token: 0,
    cap: 0,
    least_cap: 0,
    throttle: breakerOf(tool),
    rate: rateOfStarts(tool),
  };
}

/** The calls of one turn that are running. */
class Flight {
  private readonly calls = new Set<Promise<void>>();
  /** How the run ends, if a call has to be looked at again later. */
  private retry: Outcome | undefined;

  constructor(private readonly run: Run) {}

  get isEmpty(): boolean {
    return this.calls.size === 0;
  }

  async start(tasks: Task[], hold?: Hold): Promise<'saved' | 'hold_first' | 'gone'> {
    const { journal } = this.run;
    for (const task of tasks) if (isForAgent(task)) await this.delegate(task, hold);
    const runnable = tasks.filter(isRunnable);
    if (runnable.length === 0) return 'saved';

    // If the worker dies after this is stored, the calls are not made again.
    this.markOnceOnly(runnable, 'tool.started');
    const breakers = runnable.map(({ tool }) => breakerOf(tool));
    const word = await journal.startTools(breakers, hold !== undefined);
    if (word !== 'saved') {
      this.markOnceOnly(runnable, 'tool.unsent');
      if (hold) journal.settle({ hold: hold.id });
      return word;
    }
    for (const task of runnable) {
      const call: Promise<void> = runTool(this.run, task, hold).then((retry) => {
        this.retry ??= retry;
        this.calls.delete(call);
        // The last result rides with the run's next step. The others must not wait for it.
        if (!this.isEmpty) journal.save().catch(() => {});
      });
      this.calls.add(call);
    }
    return word;
  }

  async nextLanding(): Promise<void> {
    if (!this.isEmpty) await Promise.race(this.calls);
  }

  async land(): Promise<Outcome | undefined> {
    await Promise.all(this.calls);
    return this.retry;
  }

  private markOnceOnly(tasks: Task<RunnableTool>[], type: 'tool.started' | 'tool.unsent'): void {
    for (const { tool, call } of tasks) if (!tool.idempotent) this.run.journal.record({ type, tool_call_id: call.id });
  }

  private async delegate({ call, tool, args }: Task<AgentTool>, hold: Hold | undefined): Promise<void> {
    const { journal, subAgents } = this.run;
    const problem = await subAgents.start(call.id, tool, String(args.task));
    if (problem) journal.record(toolResult(call, problem, true));
    if (hold)
      journal.settle({ hold: hold.id, used: problem ? undefined : { input: 0, cached: 0, output: 0, cost: hold.usd } });
  }
}
