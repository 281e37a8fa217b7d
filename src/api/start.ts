import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Registry } from 'prom-client';
import type { Archive } from '../shared/archive/archive.js';
import type { Config } from '../shared/config/config.js';
import { toNanos } from '../shared/domain/money.js';
import type { Log } from '../shared/log.js';
import { Dispatcher } from '../shared/queue/dispatcher.js';
import { warnUnlessKnown } from '../shared/repeat.js';
import type { Connect } from '../shared/store/connect.js';
import { OpenRequests } from '../shared/store/open-requests.js';
import { storedCustomerBudget } from '../shared/store/record-views.js';
import { Store } from '../shared/store/store.js';
import { Watcher } from '../shared/store/watcher.js';
import { type Backend, createBackend } from '../shared/work/backend.js';
import { createApp } from './app.js';

interface Setup {
  config: Config;
  connect: Connect;
  archive: Archive;
  log: Log;
  workerRegistry(): Registry | undefined;
}

/** A caller is told at once that Redis is away, and nothing is kept to be sent when it is back. */
const IMPATIENT = { enableOfflineQueue: false, commandTimeout: 2000, socketTimeout: 5000, maxRetriesPerRequest: null };
const CLOSE_GRACE_MS = 5000;

export async function startApi({
  config,
  connect,
  archive,
  log,
  workerRegistry,
}: Setup): Promise<{ port: number; close(): Promise<void> }> {
  const warn = (error: unknown): void => warnUnlessKnown(log, error, 'Could not enqueue the jobs that are due.');
  const connection = connect(IMPATIENT);
  await once(connection, 'ready');
  const backend = createBackend(config, new Store(connection), archive, log);
  const dispatcher = new Dispatcher(backend, connection, warn);
  const subscriber = connect({ maxRetriesPerRequest: null });
  const watcher = new Watcher(subscriber);
  const openRequests = new OpenRequests(connection, subscriber);
  const dispatchSoon = (): void => void dispatcher.dispatch().catch(warn);
  const app = createApp({
    ...backend,
    config,
    log,
    watcher,
    openRequests,
    queue: dispatcher.queue,
    workerRegistry,
    dispatchSoon,
  });

  // Node's five minutes for a request are too few for 2 GB on a slow line.
  const server = createServer({ requestTimeout: 3_600_000, keepAliveTimeout: 65_000 }, app);
  await once(server.listen(config.port, config.host), 'listening');
  // After listening, so that a second API that is started by mistake, and finds its port taken, changes nothing.
  const stopping = new AbortController();
  await applyBudgets(backend, config, stopping.signal, log);
  backend.health.watch(stopping.signal);

  return {
    port: (server.address() as AddressInfo).port,
    async close(): Promise<void> {
      stopping.abort();
      watcher.close();
      const closed = once(server.close(), 'close');
      const sweepIdle = setInterval(() => server.closeIdleConnections(), 50);
      const cutOff = setTimeout(() => server.closeAllConnections(), CLOSE_GRACE_MS);
      await closed;
      clearInterval(sweepIdle);
      clearTimeout(cutOff);
    },
  };
}

/**
 * Only an API stores the configured budgets, so that a worker with an older file can raise none.
 * Where Redis cannot be written just now, the start goes on and so do the tries.
 */
async function applyBudgets(
  { store, archiver }: Pick<Backend, 'store' | 'archiver'>,
  config: Config,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  const accounts = [{ ...config, id: 'pool' }, ...config.keys.map((key) => ({ ...key, id: `key:${key.name}` }))];
  const budgets = accounts.map(({ id, budget, customer_budget }) => ({
    id,
    usd: budget && toNanos(budget.usd),
    per: budget?.per,
    customer_budget: storedCustomerBudget(customer_budget),
  }));
  try {
    await store.steer.setBudgets(budgets);
    // They must outlive the loss of Redis from the first moment.
    archiver.catchUp().catch(() => {});
  } catch (error) {
    warnUnlessKnown(log, error, 'Could not store the budgets.');
    sleep(200, undefined, { signal }).then(
      () => applyBudgets({ store, archiver }, config, signal, log),
      () => {},
    );
  }
}
