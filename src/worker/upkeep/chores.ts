import type { Config } from '../../shared/config/config.js';
import type { Log } from '../../shared/log.js';
import { repeat } from '../../shared/repeat.js';
import type { Backend } from '../../shared/work/backend.js';
import type { Webhooks } from '../webhooks/webhooks.js';
import { emptyOutbox } from './outbox.js';
import { cancelIdle, enforceRetention, finishCancelling, purgeRemoved } from './sweep.js';

/** How long a worker that has died keeps others from its chores. */
const TURN_MS = 3000;

/** Keeps up what needs doing once for the whole pool. Workers take turns to save effort: doing any twice is harmless. */
export function startChores(
  backend: Backend,
  { config, webhooks, log, workerId }: { config: Config; webhooks: Webhooks; log: Log; workerId: string },
  signal: AbortSignal,
): void {
  const { store, archive, archiver } = backend;
  let isOurTurn = false;
  const every = (restMs: number, name: string, chore: () => Promise<void>): void =>
    void repeat(name, restMs, async () => (isOurTurn ? chore() : undefined), signal, log);

  async function askForTurn(): Promise<void> {
    // A worker that cannot reach the database leaves the chores to one that can.
    isOurTurn = backend.health.reachesDatabase && (await store.upkeep.takeTurn('chores', workerId, TURN_MS));
  }
  void repeat('take a turn at the chores', TURN_MS / 6, askForTurn, signal, log);
  every(250, 'archive changes', () => archiver.catchUp());
  every(200, 'queue webhooks', () => emptyOutbox(archive, webhooks));
  every(500, 'end cancelled rows', () => finishCancelling(backend));
  every(1000, 'delete removed batches', () => purgeRemoved(backend));
  every(1000, 'remove old work', () => enforceRetention(backend, config.retention_days));
  every(1000, 'cancel idle work', () => cancelIdle(backend));
}
