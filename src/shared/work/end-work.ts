import type { JobSpec } from '../domain/job-request.js';
import { Refusal } from '../domain/refusal.js';
import type { BatchRecord, JobRecord } from '../store/records.js';
import type { Reading } from '../store/steering.js';
import { readArrivals, whileCurrent, withWork } from './arrivals.js';
import type { Backend } from './backend.js';
import { readNextRows } from './refill.js';
import { portions } from './rows.js';
import { packSpec, readSharedSpec, readSpecs } from './specs.js';

const CANCELLED_AT_A_TIME = 200;
/** Below this, the space is used again soon enough by itself. */
const BYTES_WORTH_RECLAIMING = 1_000_000;

/** Returns when every job in it has ended. If this process dies first, a worker ends the rest. */
export async function cancelWork(
  backend: Backend,
  work: Pick<JobRecord, 'id' | 'reopened_by'>,
  detail: string,
): Promise<void> {
  const { id, reopened_by } = work;
  await withWork(backend, [id], (reading) => backend.store.steer.cancel({ id, reopened_by, detail, ...reading }));
  if (id.startsWith('batch_')) await cancelRows(backend, id);
}

export async function cancelRows(backend: Backend, batch: string): Promise<void> {
  for (let word = 'more'; word !== 'done'; ) {
    const isAway = word === 'away';
    if (isAway) await backend.archiver.catchUp();
    [word] = await whileCurrent(backend, async (since) =>
      backend.store.steer.cancelRows({
        batch,
        since,
        ...(isAway ? await readOpenRows(backend, batch) : { archived: [] }),
      }),
    );
  }
}

async function readOpenRows(backend: Backend, id: string): Promise<Pick<Reading, 'archived'> & { cursor?: number }> {
  const batch = await backend.store.read.record<BatchRecord>(id);
  if (batch?.unstarted) return readNextRows(backend, batch, CANCELLED_AT_A_TIME);
  const [rows = []] = portions(await backend.archive.jobs.openRows(id, CANCELLED_AT_A_TIME));
  return {
    archived: await readArrivals(
      backend,
      rows.map((row) => row.id),
    ),
  };
}

/** Removes those of these single jobs or batches that have ended. False if one had not. */
export async function removeWork(backend: Backend, ids: readonly string[], erasedSpec?: string): Promise<boolean> {
  const { store, archiver } = backend;
  // First, so that a webhook of its ending is made while there is still something to tell.
  await archiver.catchUp();
  const [word] = await withWork(backend, ids, (reading) => store.steer.remove({ ids, ...reading }, erasedSpec));
  await archiver.catchUp();
  return word === 'done';
}

/** Takes away all that a row said and answered, and leaves its place in the results. */
export async function eraseRow(backend: Backend, row: JobRecord): Promise<boolean> {
  const { id, batch = '' } = row;
  if (row.deferred_calls) return false;
  const [[spec], shared] = await Promise.all([readSpecs(backend, [row]), readSharedSpec(backend, batch)]);
  if (!spec) return true;
  const { model, limits, custom_id } = spec;
  const blank = {
    ...(shared as JobSpec),
    model,
    limits,
    custom_id,
    instructions: null,
    messages: [],
    metadata: {},
    input: null,
  };
  if (!(await removeWork(backend, [id], packSpec(blank, shared)))) return false;
  // The archiver has done so, unless the row was cancelled before it became a job.
  await backend.archive.rows.blank(batch, row.row ?? 0, custom_id);
  return true;
}

/** Deletes what a removed batch had in the archive. If this process dies first, a worker deletes the rest. */
export async function purgeBatch({ archive }: Backend, id: string): Promise<void> {
  if ((await archive.batches.purge(id)) >= BYTES_WORTH_RECLAIMING) await archive.reclaimSpace();
}

export function stillOpen(id: string): Refusal {
  return new Refusal(
    'conflict',
    `${id} has not ended, or its provider has yet to say what its last calls cost. Cancel it first, and wait until nothing is held.`,
  );
}
