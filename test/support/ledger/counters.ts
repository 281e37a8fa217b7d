// Every counter and list that the scripts keep up step by step, worked out afresh from the jobs.
import assert from 'node:assert/strict';
import {
  BATCH_STATUSES,
  hasEnded,
  JOB_STATUSES,
  OPEN_STATUSES,
  STOP_REASONS,
} from '../../../src/shared/domain/status.js';
import { check, ensure, groupBy, payersOf, type Snapshot, type Stored, sum } from './snapshot.js';

/** Every change of status that a job can make. A parent follows its sub-agents between running, waiting and paused. */
const TRANSITIONS = {
  queued: ['running', 'paused', 'cancelled'],
  running: ['queued', 'waiting', 'paused', 'completed', 'stopped', 'failed', 'cancelled'],
  waiting: ['queued', 'running', 'paused', 'cancelled'],
  paused: ['queued', 'running', 'waiting', 'cancelled'],
  completed: ['queued'],
  stopped: ['queued'],
  failed: ['queued'],
  cancelled: ['queued'],
};

const SHARE_FIELDS = ['usd', 'tokens', 'single_usd', 'singles', 'jobs', 'moving', 'invested'];

export function checkCounters(seen: Snapshot, before: Snapshot): void {
  for (const job of seen.jobs) checkJob(seen, job, before.byId.get(job.id)?.status ?? 'queued');
  checkAccounts(seen);
  checkTally(seen);
  for (const batch of seen.batches) if (!batch.removed) checkBatch(seen, batch);
  checkPlaces(seen);
}

function count(records: Stored[], field: string, value: unknown = true): number {
  return records.filter((record) => record[field] === value).length;
}

function keyOf(job: Stored): string {
  return job.owner ? `key:${job.owner}` : 'pool';
}

function laneOf({ byId }: Snapshot, job: Stored): string {
  return job.batch ?? payersOf(byId, byId.get(job.root ?? job.id) ?? job)[1];
}

function checkJob({ byId, live }: Snapshot, job: Stored, from: string): void {
  const { status } = job;
  ensure(from === status || TRANSITIONS[from].includes(status), job, `was ${from}`);
  if (job.parent && !hasEnded(status)) {
    ensure(byId.get(job.parent).children[job.id], job, 'is an orphan');
    ensure(live.has(job.id) === live.has(job.parent), job, 'is not in the same store as its parent');
  }
  if (job.parent) return;
  const isUnderWay = status === 'running' || (status === 'queued' && !job.in_backlog);
  ensure(Boolean(job.admitted) === isUnderWay, job, 'is wrongly counted as admitted, or not');
  ensure(!isUnderWay || live.has(job.id), job, 'left Redis while under way');
  ensure(!job.share || isUnderWay || status === 'waiting', job, 'keeps a share that it cannot use');
  ensure(!job.share || job.share.jobs || isUnderWay, job, 'waits with an empty share');
  ensure(!job.share?.jobs || Boolean(job.share.moving) === isUnderWay, job, 'is wrongly counted as moving, or not');
}

function checkAccounts(seen: Snapshot): void {
  const { byId, live, jobs } = seen;
  const roots = jobs.filter((job) => !job.parent);
  const rootsUnder = groupBy(roots, (root) => payersOf(byId, root).slice(1));
  const waitlisted = jobs.filter((job) => job.waitlist && !job.called);
  const waitingAt = groupBy(waitlisted, (job) => [job.waitlist]);
  const waitingOf = groupBy(waitlisted, (job) => [laneOf(seen, job)]);
  const calledBy = groupBy(jobs, (job) => [job.called && job.waitlist]);
  const shortAt = groupBy(jobs, (job) => [job.short_at]);
  const unclaimedOf = groupBy(roots, (root) => [root.unclaimed && keyOf(root)]);
  const keptBy = groupBy([...live.values()], (work) => [work.parent ?? work.batch ?? work.payer]);
  const flyingAt = groupBy(jobs, (job) => [
    job.in_tool_limit && job.tool_limit.id,
    ...Object.values<Stored>(job.holds ?? {}).flatMap((hold) =>
      hold.charged ? [] : [hold.throttle, hold.is_alone && 'suspects'],
    ),
  ]);

  for (const record of seen.all) {
    const { id } = record;
    if (live.has(id)) check(record, 'present', keptBy(id).length);
    else ensure(keptBy(id).length === 0, record, 'left Redis before the work that it pays for');
    check(record, 'in_flight', flyingAt(id).length);
    check(record, 'waitlisted', waitingOf(id).length);
    check(record, 'short', shortAt(id).length);
    check(record, 'calls', calledBy(id).length, 'promised');
    for (const field of ['usd', 'tokens', 'likely_tokens'])
      check(
        record,
        field,
        sum(calledBy(id), ({ need }) => need[field]),
        'promised',
      );
    for (const key of new Set([...Object.keys(record.waitlists ?? {}), ...waitingAt(id).map(keyOf)])) {
      const length = waitingAt(id).filter((job) => keyOf(job) === key).length;
      ensure(
        length > 0 && record.waitlists?.[key]?.length === length,
        record,
        `should have a waitlist of ${length} for ${key}`,
      );
    }
    if (record.kind === 'job') continue;
    if (record.kind === 'customer') check(record, 'paused_jobs', count(jobs, 'paused_by', id));
    check(record, 'unclaimed', unclaimedOf(id).length);
    check(record, 'admitted', count(rootsUnder(id), 'admitted'));
    for (const field of SHARE_FIELDS)
      check(
        record,
        field,
        sum(rootsUnder(id), ({ share }) => share?.[field]),
        'reserved',
      );
  }
  const pool = byId.get('pool');
  const asked = pool.make_way ?? 0;
  ensure(asked >= 0 && asked <= count(roots, 'is_first'), pool, 'asks jobs to make way for nobody');
}

function checkTally({ byId, jobs, batches }: Snapshot): void {
  const tally = byId.get('tally');
  const others = jobs.filter((job) => !job.row);
  const kept = batches.filter((batch) => !batch.removed);
  for (const status of OPEN_STATUSES) check(tally, status, count(others, 'status', status));
  for (const status of BATCH_STATUSES) check(tally, `batches_${status}`, count(kept, 'status', status));
}

function checkBatch({ jobs, live }: Snapshot, batch: Stored): void {
  const rows = jobs.filter((job) => job.row && job.batch === batch.id);
  const unstarted = batch.unstarted ?? 0;
  const onlyCounted = batch.total - rows.length - unstarted;
  ensure(onlyCounted === 0 || (onlyCounted > 0 && batch.cancel_detail), batch, `has ${rows.length} jobs`);
  const more = { queued: unstarted, cancelled: onlyCounted };
  for (const status of JOB_STATUSES) check(batch, status, count(rows, 'status', status) + (more[status] ?? 0));
  for (const reason of STOP_REASONS)
    check(batch, `ended_${reason}`, count(rows, 'stop_reason', reason) + (more[reason] ?? 0));
  for (const field of ['ended_usd', 'turns']) {
    check(
      batch,
      field,
      sum(rows, (row) => row[field]),
    );
  }
  const ran = rows.filter((row) => row.ran_under === 0);
  check(batch, 'ran_rows', ran.length);
  check(
    batch,
    'ran_usd',
    sum(ran, (row) => row.ended_usd),
  );
  check(batch, 'never_ran', count(rows, 'never_ran'));
  check(batch, 'returning', rows.filter((row) => row.in_backlog && !live.has(row.id)).length);
  const isOpen = unstarted > 0 || rows.some((row) => !hasEnded(row.status));
  ensure(isOpen === !batch.finished_at, batch, 'is wrong about whether it has ended');
  ensure(!isOpen || live.has(batch.id), batch, 'left Redis while open');
}

function checkPlaces(seen: Snapshot): void {
  const { live, sets, jobs, batches } = seen;
  const placesOf = (job: Stored) => [
    job.waitlist && !job.called && `${job.waitlist}:waitlist:${keyOf(job)}`,
    job.short_at && `${job.short_at}:short`,
    job.in_backlog && `${laneOf(seen, job)}:backlog`,
    job.row && !hasEnded(job.status) && `${job.batch}:open`,
  ];
  const expected = [
    ...jobs.flatMap((job) => (live.has(job.id) ? placesOf(job).flatMap((at) => (at ? `${job.id} in ${at}` : [])) : [])),
    ...batches.flatMap((batch) => (batch.finished_at ? [] : `${batch.id} in open-batches`)),
  ];
  const found = [...sets].flatMap(([place, ids]) =>
    /:waitlist:|:(short|backlog|open)$|^open-batches$/.test(place) ? ids.map((id) => `${id} in ${place}`) : [],
  );
  assert.deepEqual(found.sort(), expected.sort());
}
