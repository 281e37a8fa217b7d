import { sql } from 'kysely';
import { dayOfTime, monthAround } from '../domain/days.js';
import { BATCH_STATUSES, JOB_STATUSES, STOP_REASONS } from '../domain/status.js';
import type { Arrival, BatchRecord, JobRecord, Seed, StandingRecord, TallyRecord, Totals } from '../store/records.js';
import { summed, totalsOf } from './history.js';
import { backlogOf, columnsOf } from './jobs.js';
import { recoverCustomers } from './recover-customers.js';
import { type Held, recoverHolds } from './recover-holds.js';
import type { Database } from './tables.js';

const REDIS_WAS_LOST =
  'Redis lost its data, and this batch was restored from the database. What was spent in the last moments before that may be missing, and rows that were under way will run again. Continue the batch to run what has no result.';

// The fields that tell of holds, waitlists and reservations, all of which went with Redis.
const UNDER_WAY = ['held_usd', 'held_tokens', 'deferred_calls', 'admitted', 'waitlists', 'promised', 'turn'];
const JOB_UNDER_WAY = [
  ...UNDER_WAY,
  ...['token', 'attempt', 'holds', 'waitlist', 'need', 'called', 'in_tool_limit', 'awaiting'],
  ...['share', 'short_at', 'in_backlog', 'unclaimed', 'is_first'],
];
const BATCH_UNDER_WAY = [
  ...UNDER_WAY,
  ...['present', 'released_tickets', 'cursor', 'reserved', 'short', 'waitlisted', 'last_place', 'outage', 'scout'],
];

/** Works out what an empty Redis must be told. For a new archive that is next to nothing. */
export class Recovery {
  constructor(private readonly db: Database) {}

  /** Undefined if Redis has been filled meanwhile. Running it twice changes no more than running it once. */
  seed(isRedisEmpty: () => Promise<boolean>): Promise<Seed | undefined> {
    return this.db.transaction().execute(async (tx) => {
      // This row's lock keeps every archiver out, so what is read below cannot be the work of a Redis that is back.
      const feed = await tx
        .updateTable('archive')
        .set({ format: sql`format` })
        .returning(['id', 'position'])
        .executeTakeFirstOrThrow();
      if (!(await isRedisEmpty())) return undefined;
      await pauseJobsUnderWay(tx);
      await tx.updateTable('webhooks').set({ queue_at: 0 }).execute();
      const held = await recoverHolds(tx);
      const accounts = await standingAccounts(tx, held);
      const batches = await openBatches(tx, held);
      const customers = await recoverCustomers(
        tx,
        batches.map(({ record }) => record as BatchRecord),
        held,
      );
      return {
        feed: { id: 'feed', kind: 'feed', archive: feed.id, position: feed.position },
        records: [
          { record: await tally(tx) },
          ...accounts.map((record) => ({ record })),
          ...customers.arrivals,
          ...batches,
        ],
        releases: [...accounts.map(({ id }) => id), ...customers.pausing],
      };
    });
  }
}

/** A batch's jobs wait for it to be continued. Nobody would continue a single job, so it is let go at once, to fail. */
async function pauseJobsUnderWay(tx: Database): Promise<void> {
  const open = tx
    .selectFrom('jobs')
    .select(['record', 'status'])
    .where('stop_reason', 'is', null)
    .where('waits_for', 'is', null);
  for (const { record, status } of await open.execute()) {
    const stored = JSON.parse(record);
    const paused = {
      status: 'paused',
      paused_by: stored.batch ?? 'pool',
      ticket: 0,
      generation: stored.generation + 1,
    };
    const job: JobRecord =
      status === 'queued' || status === 'running'
        ? {
            ...without(stored, JOB_UNDER_WAY),
            ...paused,
            ...(stored.batch ? { detail: REDIS_WAS_LOST } : { lost: true }),
          }
        : without(stored, ['share']);
    await tx.updateTable('jobs').set(columnsOf(job)).where('id', '=', job.id).execute();
  }
}

function without<Stored extends object>(record: Stored, fields: readonly string[]): Stored {
  return Object.fromEntries(Object.entries(record).filter(([field]) => !fields.includes(field))) as Stored;
}

async function standingAccounts(tx: Database, held: Map<string, Held>): Promise<StandingRecord[]> {
  const day = dayOfTime(Date.now());
  const [month, next_month] = monthAround(day);
  const stored = await tx.selectFrom('accounts').selectAll().execute();
  const owners = await tx.selectFrom('spend').select('owner').distinct().where('owner', '!=', '').execute();
  const accounts: StandingRecord[] = [];
  for (const id of new Set(['pool', ...stored.map(({ id }) => id), ...owners.map(({ owner }) => `key:${owner}`)])) {
    const record: Partial<StandingRecord> = JSON.parse(stored.find((account) => account.id === id)?.record ?? '{}');
    const { budget_usd, per, customer_budget, halt, resumes, tickets = 1 } = record;
    const spend = id === 'pool' ? summed(tx) : summed(tx).where('owner', '=', id.slice('key:'.length));
    const before = async (first: number): Promise<Totals> =>
      totalsOf(await spend.where('day', '<', first).executeTakeFirstOrThrow());
    accounts.push({
      ...{
        id,
        kind: id === 'pool' ? 'pool' : 'key',
        budget_usd,
        per,
        customer_budget,
        halt,
        resumes,
        tickets,
        day,
        month,
        next_month,
      },
      ...totalsOf(await spend.executeTakeFirstOrThrow()),
      ...held.get(id),
      before_day: await before(day),
      before_month: await before(month),
    });
  }
  return accounts;
}

async function openBatches(tx: Database, held: Map<string, Held>): Promise<Arrival[]> {
  const open = tx.selectFrom('batches').where('status', 'in', BATCH_STATUSES).where('ended_at', 'is', null);
  const batches: Arrival[] = [];
  for (const { record, spec, about } of await open.select(['record', 'spec', 'about']).execute()) {
    const kept = without(JSON.parse(record as string), BATCH_UNDER_WAY);
    const spend = await summed(tx).where('batch', '=', kept.id).executeTakeFirstOrThrow();
    const batch: BatchRecord = {
      ...kept,
      ...(await countRows(tx, kept)),
      ...totalsOf(spend),
      ...held.get(kept.id),
      output: spend.output,
      cached: spend.cached,
      // The cursor starts again, and passes over the rows that the archive has as jobs. So a trial pauses once more.
      last_row: kept.total,
      tickets: kept.tickets ?? 1,
      halt: REDIS_WAS_LOST,
      // A fault would end a batch that cannot pause.
      halt_cause: kept.never_pause ? 'request' : 'fault',
    };
    batches.push({ record: batch, spec: spec as string, about: about as string });
  }
  return batches;
}

async function countRows(tx: Database, { id, total }: BatchRecord): Promise<Partial<BatchRecord>> {
  const groups = await tx
    .selectFrom('jobs')
    .select(['status', 'stop_reason', 'waits_for', sql<number>`count(*)`.as('count')])
    .where('batch_id', '=', id)
    .where('number', 'is not', null)
    .groupBy(['status', 'stop_reason', 'waits_for'])
    .execute();
  // To the scripts, zero is a counter that is absent.
  const count = (wanted: (group: (typeof groups)[number]) => boolean, more = 0): number | undefined =>
    groups.filter(wanted).reduce((sum, group) => sum + group.count, more) || undefined;
  const unstarted = total - (count(() => true) ?? 0);
  return {
    ...Object.fromEntries(JOB_STATUSES.map((status) => [status, count((group) => group.status === status)])),
    ...Object.fromEntries(
      STOP_REASONS.map((reason) => [`ended_${reason}`, count((group) => group.stop_reason === reason)]),
    ),
    queued: count((group) => group.status === 'queued', unstarted),
    returning: count((group) => group.waits_for === backlogOf(id)),
    unstarted: unstarted || undefined,
  };
}

async function tally(tx: Database): Promise<TallyRecord> {
  const count = sql<number>`count(*)`.as('count');
  const singles = tx.selectFrom('jobs').where('number', 'is', null).where('stop_reason', 'is', null);
  const jobs = await singles.select(['status', count]).groupBy('status').execute();
  const batches = await tx
    .selectFrom('batches')
    .select(['status', count])
    .where('status', 'in', BATCH_STATUSES)
    .groupBy('status')
    .execute();
  return {
    id: 'tally',
    kind: 'tally',
    ...Object.fromEntries(jobs.map((group) => [group.status, group.count])),
    ...Object.fromEntries(batches.map((group) => [`batches_${group.status}`, group.count])),
  };
}
