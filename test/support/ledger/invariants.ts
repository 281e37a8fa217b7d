import assert from 'node:assert/strict';
import { toNanos } from '../../../src/shared/domain/money.js';
import {
  BATCH_STATUSES,
  hasEnded,
  JOB_STATUSES,
  OPEN_STATUSES,
  STOP_REASONS,
} from '../../../src/shared/domain/status.js';
import { usageOf } from '../../../src/shared/store/records.js';
import { payersOf, type Snapshot, type Stored, sum } from './snapshot.js';

/** What is true of the store between any two scripts, while nothing has been removed. */
export function checkInvariants(snapshot: Snapshot): void {
  checkHolds(snapshot);
  checkSpend(snapshot);
  checkCounts(snapshot);
  checkPlaces(snapshot);
}

function check(record: Stored | undefined, field: string, expected: number): void {
  const found = (record as Record<string, unknown> | undefined)?.[field] ?? 0;
  if (found !== expected) assert.fail(`${record?.id}.${field} is ${found}, and should be ${expected}.`);
}

function checkHolds(snapshot: Snapshot): void {
  const open = snapshot.jobs.flatMap((job) =>
    Object.values(job.holds ?? {})
      .filter((hold) => !hold.charged)
      .map((hold) => ({ job, hold, payers: payersOf(snapshot, job.id) })),
  );
  for (const { job } of open) assert.ok(job.attempt, `${job.id} holds money without a run.`);
  for (const scope of snapshot.all) {
    const own = open.filter(({ hold, payers }) =>
      scope.period ? hold[scope.id] === scope.period : payers.includes(scope.id),
    );
    const seated = snapshot.jobs.filter((job) => job.seated && job.seats?.id === scope.id);
    check(scope, 'in_flight', seated.length + open.filter(({ hold }) => hold.throttle === scope.id).length);
    for (const unit of ['usd', 'tokens'] as const) {
      check(
        scope,
        `held_${unit}`,
        sum(own, ({ hold }) => hold[unit]),
      );
      const committed = (scope[`spent_${unit}`] ?? 0) + (scope[`held_${unit}`] ?? 0);
      assert.ok(committed <= (scope[`budget_${unit}`] ?? committed), `${scope.id} has passed its budget in ${unit}.`);
    }
  }
}

function checkSpend({ all, jobs, batches }: Snapshot): void {
  const roots = jobs.filter((job) => !job.parent);
  for (const batch of batches)
    check(
      batch,
      'spent_usd',
      sum(
        roots.filter((row) => row.batch === batch.id),
        (row) => row.spent_usd,
      ),
    );
  const models = all.filter(({ id }) => id.startsWith('model:'));
  assert.equal(
    sum(models, (model) => (model.cost ?? 0) + (model.unconfirmed_usd ?? 0) - (model.corrected_usd ?? 0)),
    sum(roots, (job) => job.spent_usd),
  );
  // Usage is what is spent and not unconfirmed. The models keep it apart.
  assert.deepEqual(
    [sum(roots, (job) => toNanos(usageOf(job).cost_usd ?? 0)), sum(roots, (job) => usageOf(job).total_tokens)],
    [sum(models, (model) => model.cost), sum(models, (model) => (model.input ?? 0) + (model.output ?? 0))],
  );
}

function checkCounts({ byId, jobs, batches }: Snapshot): void {
  const count = (records: Stored[], status: string) => records.filter((record) => record.status === status).length;
  for (const status of OPEN_STATUSES)
    check(
      byId.get('tally'),
      status,
      count(
        jobs.filter((job) => !job.row),
        status,
      ),
    );
  for (const status of BATCH_STATUSES) check(byId.get('tally'), `batches_${status}`, count(batches, status));
  for (const batch of batches.filter(({ status }) => status)) {
    const rows = jobs.filter((job) => job.row && job.batch === batch.id);
    for (const status of JOB_STATUSES) check(batch, status, count(rows, status));
    for (const reason of STOP_REASONS)
      check(batch, `ended_${reason}`, rows.filter((row) => row.stop_reason === reason).length);
    check(batch, 'admitted', rows.filter((row) => row.admitted).length);
    check(
      batch,
      'ended_usd',
      sum(rows, (row) => row.ended_usd),
    );
    assert.equal(
      batch.finished_at !== undefined,
      rows.every((row) => hasEnded(row.status)),
    );
  }
}

function checkPlaces({ all, byId, jobs, places }: Snapshot): void {
  const expected = jobs.flatMap((job) =>
    [
      job.line && `${job.line}:line`,
      job.gate && `${job.gate}:gate`,
      job.admitted && `${job.batch}:admitted`,
      job.row && job.status === 'queued' && !job.admitted && `${job.batch}:backlog`,
    ].flatMap((place) => (place ? `${job.id} in ${place}` : [])),
  );
  const found = [...places].flatMap(([place, ids]) => ids.map((id) => `${id} in ${place}`));
  assert.deepEqual(found.sort(), expected.sort());
  for (const scope of all) check(scope, 'waiters', places.get(`${scope.id}:line`)?.length ?? 0);
  for (const job of jobs.filter(({ parent, status }) => parent && !hasEnded(status))) {
    assert.ok(byId.get(job.parent as string)?.children?.[job.id], `${job.id} is an orphan.`);
  }
}
