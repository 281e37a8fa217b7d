import { Refusal } from '../../shared/domain/refusal.js';
import { keys } from '../../shared/store/keys.js';
import { WORKER_SILENCE_MS } from '../../shared/store/pool.js';
import type { JobRecord } from '../../shared/store/records.js';
import type { Store } from '../../shared/store/store.js';
import { cancelWork, finishRows, removeWork } from '../../shared/work/end-work.js';

const DAY_MS = 86_400_000;
const MAX_IDLE_DAYS = 30;
const AT_A_TIME = 500;

/** Finishes what a process that died left half done. Every worker does this, and doing it twice is harmless. */
export async function sweep(store: Store): Promise<void> {
  const { redis } = store;
  const [cancelling, removing, abandoned] = await Promise.all([
    redis.srandmember(keys.cancelling, 10),
    redis.srandmember(keys.removing, 10),
    olderThan(store, keys.uploads, 0),
  ]);
  for (const id of cancelling) await finishRows(store, 'cancel-rows', id);
  for (const id of removing) await finishRows(store, 'remove-rows', id);
  for (const id of abandoned) await removeWork(store, id, { upload: true }).catch(unlessRefused);
}

export async function enforceRetention(store: Store, retentionDays: number): Promise<void> {
  for (const id of await olderThan(store, keys.ended, retentionDays * DAY_MS)) {
    await removeWork(store, id).catch(unlessRefused);
  }
  for (const work of await store.records<JobRecord>(await olderThan(store, keys.idle, MAX_IDLE_DAYS * DAY_MS))) {
    if (work) await cancelWork(store, work, `Cancelled after it was left waiting or paused for ${MAX_IDLE_DAYS} days.`);
  }
}

export async function reportAlive({ redis }: Store, workerId: string): Promise<void> {
  await Promise.all([
    redis.zadd(keys.workers, Date.now(), workerId),
    redis.zremrangebyscore(keys.workers, 0, Date.now() - WORKER_SILENCE_MS),
  ]);
}

function olderThan({ redis }: Store, key: string, ageMs: number): Promise<string[]> {
  return redis.zrangebyscore(key, 0, Date.now() - ageMs, 'LIMIT', 0, AT_A_TIME);
}

/** The work was committed or continued after it was picked. */
function unlessRefused(error: unknown): void {
  if (!(error instanceof Refusal)) throw error;
}
