import { DAY_MS } from '../../shared/domain/days.js';
import type { Backend } from '../../shared/work/backend.js';
import { cancelRows, cancelWork, purgeBatch, removeWork } from '../../shared/work/end-work.js';
import { readStoredBatches } from '../../shared/work/read/read-batches.js';
import { readStoredJobs } from '../../shared/work/read/read-jobs.js';

const MAX_IDLE_DAYS = 30;
const AT_A_TIME = 500;

/** Ends the rows of batches that were cancelled by a script, or by a process that then died. */
export async function finishCancelling(backend: Backend): Promise<void> {
  for (const id of await backend.store.read.cancellingBatchIds()) await cancelRows(backend, id);
}

/** Deletes removed batches, and the uploads of processes that died. */
export async function purgeRemoved(backend: Backend): Promise<void> {
  const { archive, archiver } = backend;
  const now = Date.now();
  const silent = await archive.batches.uploadsSilentSince(now);
  // One of them may have been accepted at the last moment, which the feed would tell.
  if (silent.length > 0) await archiver.catchUp();
  for (const id of silent) await archive.batches.abandonUpload(id, now);
  for (const id of await archive.batches.removed()) await purgeBatch(backend, id);
}

export async function enforceRetention(backend: Backend, retentionDays: number): Promise<void> {
  const { jobs, batches, objects, files } = backend.archive;
  const before = Math.floor(Date.now() - retentionDays * DAY_MS);
  for (const work of [jobs, batches]) {
    const limit = work === jobs ? AT_A_TIME : 5;
    for (;;) {
      const ids = await work.olderThan('ended_at', before, limit);
      if (ids.length === 0) break;
      const areGone = await removeWork(backend, ids);
      if (!areGone || ids.length < limit) break;
    }
  }
  await objects.removeExpired();
  await files.removeExpired();
}

export async function cancelIdle(backend: Backend): Promise<void> {
  const { jobs, batches } = backend.archive;
  const longAgo = Date.now() - MAX_IDLE_DAYS * DAY_MS;
  const idle = [
    ...(await readStoredBatches(backend, await batches.olderThan('idle_since', longAgo, AT_A_TIME))),
    ...(await readStoredJobs(backend, await jobs.olderThan('idle_since', longAgo, AT_A_TIME))),
  ];
  for (const work of idle.filter(({ idle_since = Infinity }) => idle_since < longAgo)) {
    await cancelWork(backend, work, `Cancelled after it was left waiting or paused for ${MAX_IDLE_DAYS} days.`);
  }
}
