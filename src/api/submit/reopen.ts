import { randomToken } from '../../shared/domain/ids.js';
import { type Budget, type ContinueJob, givenLimits, type JobSpec } from '../../shared/domain/job-request.js';
import { stringifyJson } from '../../shared/domain/json.js';
import type { Entry } from '../../shared/domain/log.js';
import { toUsd } from '../../shared/domain/money.js';
import { invalid, Refusal } from '../../shared/domain/refusal.js';
import { hasEnded } from '../../shared/domain/status.js';
import { type Account, type BatchRecord, budgetOf, type JobRecord, storedBudget } from '../../shared/store/records.js';
import { packSpec, readSharedSpec, readSpecs } from '../../shared/store/specs.js';
import { chunks } from './chunks.js';
import { deadlineForNewWork, type Intake, refuseIfLate } from './intake.js';

/** An ended job, with what it will be in its next invocation. */
export interface Reopening {
  job: JobRecord;
  spec: JobSpec;
  budget: Budget | undefined;
}

export async function continueJob(intake: Intake, job: JobRecord, request: ContinueJob): Promise<void> {
  const batch = job.batch ? await intake.store.record<BatchRecord>(job.batch) : undefined;
  if (job.parent) throw new Refusal('conflict', `A sub-agent cannot be continued. Continue its parent, ${job.parent}.`);
  if (!hasEnded(job.status))
    throw new Refusal('conflict', `The job is ${job.status}. Only one that has ended can be continued.`);
  if (batch?.status === 'cancelled') throw new Refusal('conflict', 'The job is a row of a cancelled batch.');
  if (job.status === 'completed' && !request.prompt)
    throw invalid('prompt', 'The job has its answer. To continue it, give a prompt.');

  const [spec] = await readSpecs(intake.store, [job]);
  if (!spec) throw new Refusal('not_found', `There is no job ${job.id}.`);
  const reopening = { job, spec: continuedSpec(intake, spec, request), budget: request.budget };
  checkReopening(intake, reopening, batch && budgetOf(batch));
  const reopened = await reopenJobs(intake, [reopening], job.batch, { prompt: request.prompt });
  if (reopened === 0)
    throw new Refusal('conflict', 'The job changed while it was being continued. Read it, and try again.');
}

export function continuedSpec(
  { resolver }: Intake,
  spec: JobSpec,
  request: Omit<ContinueJob, 'prompt' | 'budget'>,
): JobSpec {
  return {
    ...spec,
    limits: resolver.limits(givenLimits(request) ?? spec.default_limits),
    first_limits: spec.first_limits ?? spec.limits,
    max_output_tokens: request.max_output_tokens ?? spec.max_output_tokens,
  };
}

export function checkReopening(
  { resolver }: Intake,
  { job, spec, budget }: Reopening,
  batchBudget: Budget | null | undefined,
): void {
  resolver.requireBoundable(spec, [budget ?? budgetOf(job), batchBudget, ...resolver.standingBudgets(job.owner)]);
  const { usd = Number.POSITIVE_INFINITY, tokens = Number.POSITIVE_INFINITY } = storedBudget(budget ?? {});
  if (usd < (job.spent_usd ?? 0) || tokens < (job.spent_tokens ?? 0)) throw budgetTooLow(job, budget);
}

export function budgetTooLow(work: Account, budget: Budget | undefined): Refusal {
  const usd = toUsd((work.spent_usd ?? 0) + (work.held_usd ?? 0));
  const tokens = (work.spent_tokens ?? 0) + (work.held_tokens ?? 0);
  const used = tokens > (budget?.tokens ?? tokens) || !budget?.usd ? `${tokens} tokens` : `$${usd}`;
  return new Refusal(
    'conflict',
    `A budget is a new total, and ${work.id} has already spent or holds ${used}.`,
    'budget',
  );
}

/** Returns how many were reopened. One that has changed since it was read is left alone. */
export async function reopenJobs(
  intake: Intake,
  reopenings: AsyncIterable<Reopening> | Iterable<Reopening>,
  batchId: string | undefined,
  start: { prompt?: string; afresh?: true },
): Promise<number> {
  const { store, resolver } = intake;
  const shared = batchId ? await readSharedSpec(store, batchId) : {};
  const entry: Entry = { type: 'job.continued', at: Date.now(), ...start };
  async function* packed(): AsyncGenerator<{ change: object; spec: string }> {
    for await (const { job, spec, budget } of reopenings) {
      const change = {
        ...resolver.recordOf({ spec, budget }),
        id: job.id,
        wake: job.wake,
        budget: budget && storedBudget(budget),
      };
      yield { change, spec: packSpec(spec, shared) };
    }
  }
  let reopened = 0;
  for await (const chunk of chunks(packed())) {
    const args = {
      jobs: chunk.map((job) => job.change),
      request: randomToken(),
      deadline: await deadlineForNewWork(store),
    };
    const replies = await store.run('reopen-jobs', args, [stringifyJson(entry), ...chunk.map((job) => job.spec)]);
    refuseIfLate(replies);
    reopened += replies.filter((word) => word === 'reopened').length;
  }
  intake.dispatchSoon();
  return reopened;
}
