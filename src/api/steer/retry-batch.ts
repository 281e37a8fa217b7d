import type { Retried, RetryBatch, RetryDryRun } from '../../shared/domain/batch.js';
import type { BatchPlan } from '../../shared/domain/batch-plan.js';
import { stringifyJson } from '../../shared/domain/json.js';
import { invalid, Refusal } from '../../shared/domain/refusal.js';
import { ENDED_STATUSES, hasEnded } from '../../shared/domain/status.js';
import { type Condition, listed, oneOf, parseCondition } from '../../shared/domain/where.js';
import { budgetOf } from '../../shared/store/record-views.js';
import type { BatchRecord } from '../../shared/store/records.js';
import { readStandingBudgets } from '../../shared/work/customers.js';
import { meanCost } from '../../shared/work/read/forecast.js';
import { listRows, meets } from '../../shared/work/read/listing.js';
import type { WholeJob } from '../../shared/work/read/read-jobs.js';
import { refuseUnder } from '../../shared/work/resolver.js';
import type { Intake } from '../submit/intake.js';
import { refuseCancelled, resume } from './continue-batch.js';
import { Quoter, repriced } from './quote.js';
import { carriedOver, checkReopening, type Reopening, reopenJobs, type Traced } from './reopen.js';
import { checkTrial, type RevisedTrial, reviseTrial } from './revise-trial.js';
import { Revision } from './revision.js';

/** Runs rows of a batch afresh. Everything is checked before anything is changed. */
export class Retry {
  private readonly revision: Revision;
  private readonly sinceSubmission: Revision;
  private readonly where: Condition[];

  constructor(
    private readonly intake: Intake,
    private readonly batch: BatchRecord,
    private readonly plan: BatchPlan,
    private readonly request: Traced<RetryBatch>,
  ) {
    refuseCancelled(batch);
    this.revision = new Revision(intake, plan, request);
    this.sinceSubmission = this.revision.withEarlier();
    this.where = (request.where ?? []).map((text) => parseCondition(text, plan.columns));
  }

  async run(): Promise<Retried> {
    const { intake, batch, plan, revision, request } = this;
    const { trial } = await this.check();
    if (trial || revision.overrides.output_schema) {
      const revised = trial?.plan ?? revision.planWithColumns();
      if (!(await intake.archive.batches.replacePlan(batch.id, plan, revised, trial?.about)))
        throw new Refusal('conflict', 'Another retry has changed the batch meanwhile. Read it, and try again.');
    }
    if (trial) await reviseTrial(intake, batch, revision, trial);
    if (request.budget) await resume(intake, batch.id, request.budget, { only_budget: true });
    const rows = await reopenJobs(intake, this.reopenings(), batch.id, { afresh: true });
    return { rows, unstarted_rows: trial?.rows ?? 0, changed: revision.changed };
  }

  async dryRun(): Promise<RetryDryRun> {
    const { trial, quoter } = await this.check();
    return { ...quoter.quote(), unstarted_rows: trial?.rows ?? 0, changed: this.revision.changed };
  }

  private async check(): Promise<{ trial: RevisedTrial | undefined; quoter: Quoter }> {
    const { intake, batch, revision, request } = this;
    await this.refuseFieldsThatNoRowHas();
    const quoter = new Quoter(intake.resolver, batch, request.budget);
    const budgets = [request.budget ?? budgetOf(batch), ...(await readStandingBudgets(intake, batch))];
    const missingIds = new Set(request.custom_ids);
    for await (const reopening of this.reopenings(missingIds)) {
      const { job, spec, before } = reopening;
      checkReopening(intake, reopening, budgets);
      revision.requireRoom(spec);
      const cost =
        job.status === 'completed' && !job.reused_from
          ? job.ended_usd
          : Math.max(job.ended_usd ?? 0, meanCost(batch) ?? 0);
      quoter.addJob(reopening, repriced(intake.resolver, batch, cost || undefined, before, spec), true);
    }
    const [missingId] = missingIds;
    if (missingId !== undefined)
      throw invalid('custom_ids', `The batch has no row with the custom_id ${stringifyJson(missingId)}.`);

    const isForTheRest = batch.first && !batch.finished_at && revision.changed.length > 0;
    const trial = isForTheRest ? await checkTrial(intake, batch, revision, budgets) : undefined;
    if (!trial && !batch.finished_at) refuseUnder([request.budget], this.plan);
    return { trial, quoter };
  }

  /** A missing value is empty text, so with `!=` a misspelt name would have every row paid for again. */
  private async refuseFieldsThatNoRowHas(): Promise<void> {
    const { intake, batch, where } = this;
    for (const { name, isPresent } of where.flatMap(({ deepField }) => deepField ?? [])) {
      await intake.archiver.catchUp();
      const rows = listRows(intake, batch, { where: [isPresent] });
      const { done } = await rows.next();
      await rows.return(undefined);
      if (done)
        throw invalid(
          'where',
          `No row has a field ${listed([name])}. Check its spelling, or leave the condition out: it is the same for every row.`,
        );
    }
  }

  /** One pass, since a row that is reopened may soon have ended again. Each id that it finds leaves `missingIds`. */
  private async *reopenings(missingIds?: Set<string>): AsyncGenerator<Reopening & { before: WholeJob['spec'] }> {
    const { intake, batch, request, where } = this;
    const named = new Set<string | null>(request.custom_ids);
    await intake.archiver.catchUp();
    // A named row is read even if `where` passes it over, so that only one that does not exist is missing.
    const conditions = named.size > 0 ? [this.picker(named)] : [this.picker(named), ...where];
    for await (const row of listRows(intake, batch, { where: conditions })) {
      const { record: job, spec } = row;
      missingIds?.delete(spec.custom_id as string);
      if (named.size > 0 && !meets(row, where)) continue;
      if (job.erased && !named.has(spec.custom_id)) continue;
      if (job.erased) throw new Refusal('conflict', `The row "${spec.custom_id}" has been erased.`);
      if (!hasEnded(job.status)) {
        const message = `The row "${spec.custom_id}" is ${job.status}. Only one that has ended can be retried.`;
        throw new Refusal('conflict', message);
      }
      // A row may have run before earlier changes to the trial, and must not be paid for with the old settings again.
      const mayBeBehind = batch.first || job.revision !== batch.revision;
      const revised = await (mayBeBehind ? this.sinceSubmission : this.revision).ofJob(row);
      yield { ...revised, spec: { ...revised.spec, ...carriedOver(row, request) }, before: spec };
    }
  }

  private picker(named: Set<string | null>): Condition {
    const { stop_reasons, custom_ids, where } = this.request;
    if (!stop_reasons && !custom_ids) return oneOf('status', where?.length ? ENDED_STATUSES : ['failed']);
    const byReason = oneOf('stop_reason', stop_reasons ?? []);
    if (named.size === 0) return byReason;
    return {
      reads: ['stop_reason', 'custom_id'],
      holds: (facts) => named.has(facts.custom_id ?? null) || byReason.holds(facts),
    };
  }
}
