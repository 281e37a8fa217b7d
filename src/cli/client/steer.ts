import type { Batch, ContinueBatch, RetryBatch } from '../../shared/domain/batch.js';
import type { Job } from '../../shared/domain/job.js';
import type { Budget, ContinueJob } from '../../shared/domain/job-request.js';
import type { Pool } from '../../shared/domain/pool.js';
import type { StopReason } from '../../shared/domain/status.js';
import type { Api } from './api.js';
import { requireBudget } from './budget-guard.js';
import { EXIT, refused } from './failure.js';
import { type Flags, overridesOf } from './flags.js';
import { followBatch, followJob } from './follow.js';
import { plural } from './format.js';
import { isBatchId, pathOf, show } from './inspect.js';
import { trialRowsLeft } from './progress.js';
import { checkOut, inputOf } from './results-file.js';
import { printJson, say } from './terminal.js';

export async function pause(api: Api, id: string | undefined, flags: Flags): Promise<number> {
  return show(api, await api.post<Batch | Pool>(`${id ? pathOf(id) : '/v1/pool'}/pause`), flags);
}

export async function cancel(api: Api, id: string, flags: Flags): Promise<number> {
  return show(api, await api.post<Batch | Job>(`${pathOf(id)}/cancel`), flags);
}

export async function continueWork(api: Api, id: string | undefined, flags: Flags): Promise<number> {
  if (id) return isBatchId(id) ? continueBatch(api, id, flags) : continueJob(api, id, flags);
  refuseFlagsBut([], flags, 'the whole pool (give an id)');
  return show(api, await api.post<Pool>('/v1/pool/continue'), flags);
}

export async function retry(api: Api, id: string, flags: Flags): Promise<number> {
  const batch = await batchToFollow(api, id, flags);
  const reasons = flags.stopReason ?? (flags.customId ? [] : ['error']);
  const rows = rowsEndedBy(batch, reasons) + (flags.customId?.length ?? 0);
  const request: RetryBatch = { stop_reasons: reasons, custom_ids: flags.customId, overrides: overridesOf(flags) };
  if (rows === 0) {
    // Sent all the same, since the server is what refuses a misspelt stop reason.
    await api.post(`${pathOf(id)}/retry`, request);
    say(`No row of ${id} ended with ${reasons.join(' or ')}, so there is nothing to retry.`);
    if (flags.json) printJson(batch);
    return EXIT.completed;
  }
  requireBudget(batch, rows, flags);
  const budget = newBudget(batch, flags.budget);
  // Only `continue` sets a budget, and it would also start the rows that are being kept back.
  if (budget && !batch.finished_at)
    throw refused(
      `The batch has open rows, so set its budget with: ${api.command('continue', id, '--budget', `${budget.usd}`)}`,
    );
  if (budget) await api.post(`${pathOf(id)}/continue`, { budget });
  return followBatch(api, await api.post<Batch>(`${pathOf(id)}/retry`, request), flags);
}

async function continueBatch(api: Api, id: string, flags: Flags): Promise<number> {
  refuseFlagsBut(['budget', 'jobBudget', 'maxTurns', 'stopReason', 'out'], flags, 'a batch');
  const batch = await batchToFollow(api, id, flags);
  const reasons = flags.stopReason ?? impliedReasons(flags);
  const reopened = rowsEndedBy(batch, reasons);
  requireBudget(batch, (trialRowsLeft(batch) || batch.counts.paused + batch.counts.queued) + reopened, flags);
  const request: ContinueBatch = {
    budget: newBudget(batch, flags.budget),
    stop_reasons: reasons,
    limits: flags.maxTurns ? { turns: flags.maxTurns } : undefined,
    job_budget: flags.jobBudget ? { usd: flags.jobBudget } : undefined,
  };
  const continued = await api.post<Batch>(`${pathOf(id)}/continue`, request);
  if (reasons.length > 0) say(`Continuing ${plural(reopened, 'row')} that ended with ${reasons.join(' or ')}.`);
  return followBatch(api, continued, flags);
}

async function continueJob(api: Api, id: string, flags: Flags): Promise<number> {
  refuseFlagsBut(['budget', 'maxTurns', 'maxOutputTokens', 'model', 'prompt'], flags, 'a job');
  const request: ContinueJob = {
    prompt: flags.prompt,
    model: flags.model,
    limits: flags.maxTurns ? { turns: flags.maxTurns } : undefined,
    budget: newBudget(await api.get<Job>(pathOf(id)), flags.budget),
    max_output_tokens: flags.maxOutputTokens,
  };
  return followJob(api, await api.post<Job>(`${pathOf(id)}/continue`, request), flags);
}

async function batchToFollow(api: Api, id: string, flags: Flags): Promise<Batch> {
  const batch = await api.get<Batch>(pathOf(id));
  if (flags.out !== undefined || !flags.detach) checkOut(flags.out, inputOf(batch));
  return batch;
}

/** A budget in tokens stays as it is. */
function newBudget({ id, budget }: Batch | Job, usd: Flags['budget']): Budget | undefined {
  if (usd === false && budget) throw refused(`${id} has a budget, which --budget can raise but nothing can lift.`);
  return usd ? { ...budget, usd } : undefined;
}

function impliedReasons({ maxTurns, jobBudget }: Flags): StopReason[] {
  return [...(maxTurns ? (['limit_turns'] as const) : []), ...(jobBudget ? (['limit_budget'] as const) : [])];
}

function rowsEndedBy(batch: Batch, reasons: StopReason[]): number {
  return reasons.reduce((sum, reason) => sum + (batch.stop_reasons[reason] ?? 0), 0);
}

/** A limit or a budget that is silently ignored would be worse than a refusal. */
function refuseFlagsBut(allowed: (keyof Flags)[], flags: Flags, target: string): void {
  const stray = Object.keys(flags).find((name) => ![...allowed, 'json', 'detach'].includes(name));
  if (stray) throw refused(`--${stray.replace(/[A-Z]/g, '-$&').toLowerCase()} does not apply to ${target}.`);
}
