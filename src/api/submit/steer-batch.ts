import type { ContinueBatch, RetryBatch } from '../../shared/domain/batch.js';
import { type Budget, givenLimits, type JobFields, type JobSpec } from '../../shared/domain/job-request.js';
import { stringifyJson } from '../../shared/domain/json.js';
import { LIMIT_KEYS } from '../../shared/domain/limits.js';
import { invalid, Refusal } from '../../shared/domain/refusal.js';
import { MAX_FILLED_BATCH_BYTES } from '../../shared/domain/sizes.js';
import { hasEnded, type StopReason } from '../../shared/domain/status.js';
import { type BatchRecord, budgetOf, type JobRecord, storedBudget } from '../../shared/store/records.js';
import { withWork } from '../../shared/work/arrivals.js';
import { breakersOf } from '../../shared/work/breakers.js';
import { readStandingBudgets } from '../../shared/work/customers.js';
import { listRows } from '../../shared/work/listing.js';
import { readStoredBatches } from '../../shared/work/read-batches.js';
import type { WholeJob } from '../../shared/work/read-jobs.js';
import { releasePaused } from '../../shared/work/refill.js';
import { refuseUnder } from '../../shared/work/resolver.js';
import type { Intake } from './intake.js';
import { budgetTooLow, checkReopening, continuedSpec, type Reopening, reopenJobs } from './reopen.js';
import { addColumns } from './row-checker.js';

export async function continueBatch(intake: Intake, batch: BatchRecord, request: ContinueBatch): Promise<void> {
  const { stop_reasons: reasons = reasonsLiftedBy(request), job_budget: budget } = request;
  if (reasons.includes('end_turn'))
    throw invalid('stop_reasons', 'Jobs that ended with end_turn have their answers. To run them afresh, use retry.');
  // Bad limits are refused even if no row would take them.
  intake.resolver.limits(givenLimits(request) ?? {});
  refuseCancelled(batch);
  refuseUnder([request.budget], (await intake.archive.batches.plan(batch.id)) ?? {});
  async function* reopenings(): AsyncGenerator<Reopening> {
    for await (const { record: job, spec } of rowsEndedBy(intake, batch, reasons)) {
      yield { job, spec: continuedSpec(intake, spec, request), budget };
    }
  }
  const budgetsAbove = [request.budget ?? budgetOf(batch), ...(await readStandingBudgets(intake, batch))];
  for await (const reopening of reopenings()) checkReopening(intake, reopening, budgetsAbove);
  await resume(intake, batch.id, request.budget);
  await reopenJobs(intake, reopenings(), batch.id, {});
}

function reasonsLiftedBy(request: ContinueBatch): StopReason[] {
  const byLimits = givenLimits(request) ? LIMIT_KEYS.map((key) => `limit_${key}` as const) : [];
  return request.job_budget ? [...byLimits, 'limit_budget'] : byLimits;
}

export async function retryBatch(intake: Intake, batch: BatchRecord, request: RetryBatch): Promise<void> {
  refuseCancelled(batch);
  const customIds = new Set(request.custom_ids);
  const reasons = request.stop_reasons ?? (request.custom_ids ? [] : ['error']);
  const hasReason = (row: JobRecord): boolean => reasons.some((reason) => reason === row.stop_reason);
  const { overrides = {} } = request;
  if (overrides.custom_id !== undefined) throw invalid('overrides.custom_id', 'A retry cannot change a custom_id.');
  const agent = intake.resolver.agent(overrides.agent);
  const budget = overrides.budget ?? agent.budget;

  const missingIds = new Set(customIds);
  async function* reopenings(): AsyncGenerator<Reopening> {
    const rows = customIds.size > 0 ? listRows(intake, batch, {}) : rowsEndedBy(intake, batch, reasons);
    for await (const { record: job, spec } of rows) {
      const named = spec.custom_id !== null && customIds.has(spec.custom_id);
      if (!named && (job.erased || !hasReason(job))) continue;
      if (job.erased) throw new Refusal('conflict', `The row "${spec.custom_id}" has been erased.`);
      if (!hasEnded(job.status))
        throw new Refusal(
          'conflict',
          `The row "${spec.custom_id}" is ${job.status}. Only one that has ended can be retried.`,
        );
      if (named) missingIds.delete(spec.custom_id as string);
      const resolved = intake.resolver.resolve(fieldsOf(spec), { overrides, input: spec.input });
      const { provider } = resolved.spec.model === spec.model ? spec : resolved.spec;
      const fallback_providers = [...new Set([spec, resolved.spec].flatMap((each) => each.fallback_providers ?? []))];
      yield {
        job,
        spec: { ...resolved.spec, provider, fallback_providers, default_limits: spec.default_limits },
        budget,
      };
    }
  }
  const budgetsAbove = [budgetOf(batch), ...(await readStandingBudgets(intake, batch))];
  let rowsThatFit = MAX_FILLED_BATCH_BYTES / stringifyJson(overrides).length;
  for await (const reopening of reopenings()) {
    checkReopening(intake, reopening, budgetsAbove);
    if (--rowsThatFit < 0) throw overridesTooLarge();
  }
  const [missingId] = missingIds;
  if (missingId !== undefined)
    throw invalid('custom_ids', `The batch has no row with the custom_id ${stringifyJson(missingId)}.`);
  await addOutputColumns(intake, batch.id, (overrides.output_schema ?? agent.output_schema)?.properties);
  await reopenJobs(intake, reopenings(), batch.id, { afresh: true });
}

/** Lifts the pauses of a batch or of the `pool`. */
export async function resume(intake: Intake, id: string, budget?: Budget): Promise<void> {
  const { store, resolver } = intake;
  const breakers = breakersOf(resolver.config).map(({ id }) => id);
  const [word, ticket] = await withWork(intake, [id], (reading) =>
    store.steer.resume({ id, budget: budget && storedBudget(budget), breakers, ...reading }),
  );
  if (word === 'changed') throw new Refusal('conflict', 'The batch has been cancelled.');
  if (word === 'budget_too_low') throw budgetTooLow((await readStoredBatches(intake, [id]))[0] ?? { id }, budget);
  // The pause is lifted either way. Doing this here lets the answer show it, and failing that a dispatcher does it.
  if (ticket !== undefined && !intake.health.trouble) await releasePaused(intake, id, ticket);
  intake.dispatchSoon();
}

function overridesTooLarge(): Refusal {
  const message = `Each row keeps a copy of overrides, and these would come to over ${MAX_FILLED_BATCH_BYTES / 2 ** 30} GB. Submit the rows as a new batch, which stores them once.`;
  return new Refusal('too_large', message, 'overrides');
}

function refuseCancelled(batch: BatchRecord): void {
  if (batch.status === 'cancelled')
    throw new Refusal('conflict', 'The batch has been cancelled. Submit its rows as a new one.');
}

async function* rowsEndedBy(intake: Intake, batch: BatchRecord, reasons: StopReason[]): AsyncGenerator<WholeJob> {
  if (reasons.length === 0) return;
  await intake.archiver.catchUp();
  // One pass, since a row that is reopened for one reason may soon have ended for another.
  for await (const row of listRows(intake, batch, { stop_reasons: reasons })) if (!row.record.erased) yield row;
}

function fieldsOf({ input: _input, default_limits: _limits, first_limits, ...spec }: JobSpec): JobFields {
  // A null counts as given, so a field that the row did not have is not filled from the configuration this time.
  return { ...spec, limits: first_limits ?? spec.limits } as JobFields;
}

async function addOutputColumns({ archive }: Intake, batchId: string, properties: unknown): Promise<void> {
  const plan = properties ? await archive.batches.plan(batchId) : undefined;
  if (!plan) return;
  const output = new Set(plan.columns.output);
  addColumns(output, properties);
  await archive.batches.replacePlan(batchId, { ...plan, columns: { ...plan.columns, output: [...output] } });
}
