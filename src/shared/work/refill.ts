// How open work that waits in the archive gets back into Redis.
import { backlogOf } from '../archive/jobs.js';
import { sampledRows } from '../domain/sample.js';
import type { BatchRecord } from '../store/records.js';
import type { Reading } from '../store/steering.js';
import { newRows, readArrivals, whileCurrent, withWork } from './arrivals.js';
import type { Backend } from './backend.js';
import { isCustomer, readCustomers } from './customers.js';
import { portions } from './rows.js';

const MOST_AT_A_TIME = 500;
/** PostgreSQL has no statistics of a new batch, and would read all the rest of it to find the next few rows. */
const ROWS_LOOKED_AT = 2 * MOST_AT_A_TIME;

/** Tops up a batch's backlog: first with jobs that have started before, then with new rows. */
export async function loadRows(backend: Backend, batchId: string, wanted: number): Promise<void> {
  const { store, archive, archiver, health } = backend;
  if (health.holdUp || !(await store.read.hasRoomForNewWork())) return;
  const count = Math.min(wanted, MOST_AT_A_TIME);
  await whileCurrent(backend, async (since) => {
    const batch = await store.read.record<BatchRecord>(batchId);
    if (!batch) return;
    if (!batch.returning) {
      const last = Math.min(batch.first ?? Number.POSITIVE_INFINITY, (batch.cursor ?? 0) + ROWS_LOOKED_AT);
      const rows = await readNextRows(backend, batch, count, last);
      return store.upkeep.addRows({ batch: batchId, since, ...rows });
    }
    await archiver.catchUp();
    // The archive also lists those that are in Redis: still in the backlog, or admitted since it last heard of them.
    const listed = await archive.jobs.waitingFor(backlogOf(batchId), batch.total, count + (batch.present ?? 0));
    const live = await store.read.records(listed.map(({ id }) => id));
    const [jobs = []] = portions(listed.filter((_, i) => !live[i]).slice(0, count));
    await store.upkeep.addRows({
      batch: batchId,
      since,
      archived: await readArrivals(
        backend,
        jobs.map(({ id }) => id),
      ),
    });
  });
}

/** The next rows that are no jobs yet, and where the batch's cursor then stands, which is at most `last`. */
export async function readNextRows(
  backend: Backend,
  batch: BatchRecord,
  count: number,
  last = Number.POSITIVE_INFINITY,
): Promise<Pick<Reading, 'archived'> & { cursor: number }> {
  const { numbers, cursor } = await findNextRows(backend, batch, count, last);
  return { archived: await newRows(backend, batch, numbers), cursor };
}

async function findNextRows(
  { archive }: Backend,
  batch: BatchRecord,
  count: number,
  last = Number.POSITIVE_INFINITY,
): Promise<{ numbers: number[]; cursor: number }> {
  const { total, cursor = 0, sample = 0 } = batch;
  const isInSample = cursor < sample;
  const end = isInSample ? Math.min(sample, cursor + count) : Math.min(last, sample + total);
  const drawn = isInSample ? sampledRows(total, cursor, end) : [];
  const placeOf = (number: number): number => (isInSample ? cursor + 1 + drawn.indexOf(number) : sample + number);
  const listed = isInSample
    ? (await archive.rows.unstartedAmong(batch, drawn)).sort((a, b) => placeOf(a.number) - placeOf(b.number))
    : await archive.rows.nextToStart(batch, cursor - sample, end - sample, count);
  const numbers = (portions(listed)[0] ?? []).map(({ number }) => number);
  const isAll = listed.length < count && numbers.length === listed.length;
  return { numbers, cursor: isAll ? end : placeOf(numbers.at(-1) ?? 0) };
}

/** Lets the jobs go on that an account had paused when it gave out `ticket`. */
export async function releasePaused(backend: Backend, account: string, ticket: number): Promise<void> {
  const { store, archive, archiver } = backend;
  // A customer's tickets may have left Redis with it, and it has to be there to be told that they are let go.
  const customers = [account].filter(isCustomer);
  const [customer] = ticket === 0 ? await readCustomers(backend, customers) : [];
  if (customer) ticket = customer.released_tickets ?? customer.tickets ?? 0;
  for (let isDone = false; !isDone; ) {
    await archiver.catchUp();
    const [listed = []] = portions(await archive.jobs.waitingFor(account, ticket, MOST_AT_A_TIME));
    const jobs = listed.map(({ id }) => id);
    await withWork(backend, [...customers, ...jobs], (reading) =>
      store.upkeep.release({ account, ticket, jobs, ...reading }),
    );
    // Where Redis is nearly full, a later pass of the dispatcher finds the rest.
    isDone = jobs.length === 0 || !(await store.read.hasRoomForNewWork());
  }
}
