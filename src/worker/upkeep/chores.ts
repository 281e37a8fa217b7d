import type { Config } from '../../shared/config/config.js';
import type { Log } from '../../shared/log.js';
import type { Dispatcher } from '../../shared/queue/dispatcher.js';
import { repeat } from '../../shared/repeat.js';
import type { Account } from '../../shared/store/records.js';
import type { Store } from '../../shared/store/store.js';
import type { Backend } from '../../shared/work/backend.js';
import type { Models } from '../model/models.js';
import { Experience } from '../rounds/experience.js';
import { returnCalls } from '../rounds/return-calls.js';
import { RoundKeeper } from '../rounds/round-keeper.js';
import type { Webhooks } from '../webhooks/webhooks.js';
import { cancelIdle, enforceRetention, finishCancelling, purgeRemoved } from './sweep.js';

/** How long a worker that has died keeps others from its chores. */
const LEASE_MS = 3000;
const IDLE_LOOK_MS = 2000;

interface Parts {
  config: Config;
  webhooks: Webhooks;
  models: Models;
  dispatcher: Dispatcher;
  log: Log;
  workerId: string;
}

/**
 * Keeps up what needs doing once for the whole pool. Workers take turns to save effort: doing any twice is harmless.
 * Returns a wait for what must not be cut off when the signal has aborted.
 */
export function startChores(
  backend: Backend,
  { config, webhooks, models, dispatcher, log, workerId }: Parts,
  signal: AbortSignal,
): () => Promise<void> {
  const { store, archiver } = backend;
  let hasLease = false;
  const every = (restMs: number, name: string, chore: () => Promise<void>): void =>
    void repeat(name, restMs, async () => (hasLease ? chore() : undefined), signal, log);

  async function renewLease(): Promise<void> {
    // A worker that cannot reach the database leaves the chores to one that can.
    hasLease = backend.health.reachesDatabase && (await store.upkeep.takeLease('chores', workerId, LEASE_MS));
  }
  void repeat('take the lease on the chores', LEASE_MS / 6, renewLease, signal, log);
  every(250, 'archive changes', () => archiver.catchUp());
  every(500, 'queue webhooks', () => webhooks.queueDue());
  every(500, 'end cancelled rows', () => finishCancelling(backend));
  every(1000, 'delete removed batches', () => purgeRemoved(backend));
  every(5000, 'remove old work', () => enforceRetention(backend, config.retention_days));
  every(5000, 'cancel idle work', () => cancelIdle(backend));

  const context = { ...backend, config, models, log, experience: new Experience() };
  const keeper = new RoundKeeper(context);
  const onBatchTier = (name: string, chore: () => Promise<void>): void =>
    every(250, name, seldomUnlessCallsAreDeferred(store, chore));
  onBatchTier('tend rounds', () => keeper.tend());
  onBatchTier('return deferred calls', () => returnCalls(context, dispatcher));
  return () => keeper.finish();
}

/** Most pools defer no call, and need not ask their database all the time. A look now and then finds what is left over. */
function seldomUnlessCallsAreDeferred(store: Store, chore: () => Promise<void>): () => Promise<void> {
  let nextLookAt = 0;
  return async () => {
    if (performance.now() < nextLookAt && !(await store.read.record<Account>('pool'))?.deferred_calls) return;
    nextLookAt = performance.now() + IDLE_LOOK_MS;
    await chore();
  };
}
