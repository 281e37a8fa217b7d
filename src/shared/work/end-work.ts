import type { Queue } from 'bullmq';
import { Refusal } from '../domain/refusal.js';
import type { JobRecord } from '../store/records.js';
import type { Store } from '../store/store.js';

/** Returns when every job in it has ended. If this process dies first, a worker ends the rest. */
export async function cancelWork(
  store: Store,
  work: Pick<JobRecord, 'id' | 'reopened_by'>,
  detail: string,
): Promise<void> {
  await store.run('cancel', { id: work.id, reopened_by: work.reopened_by, detail });
  if (work.id.startsWith('batch_')) await finishRows(store, 'cancel-rows', work.id);
}

export async function removeWork(store: Store, id: string, only: { upload?: true } = {}): Promise<void> {
  const [word] = await store.run('remove', { id, ...only });
  if (word === 'open') throw new Refusal('conflict', `${id} has not ended. Cancel it first.`);
  if (id.startsWith('batch_')) await finishRows(store, 'remove-rows', id);
}

/** BullMQ keeps the latest endings for Bull Board. Those of removed work would have nothing to show. */
export async function removeQueueEntries(queue: Queue, id: string): Promise<void> {
  const prefix = id.replace(/^batch_/, 'job_');
  const entries = await queue.getRanges(['completed', 'failed'], 0, -1);
  await Promise.all(entries.filter((entry) => entry.startsWith(prefix)).map((entry) => queue.remove(entry)));
}

export async function finishRows(store: Store, script: 'cancel-rows' | 'remove-rows', batch: string): Promise<void> {
  while ((await store.run(script, { batch }))[0] === 'more');
}
