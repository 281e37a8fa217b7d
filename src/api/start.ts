import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Registry } from 'prom-client';
import type { Config } from '../shared/config/config.js';
import type { Log } from '../shared/log.js';
import { Prices } from '../shared/pricing/prices.js';
import { Dispatcher } from '../shared/queue/dispatcher.js';
import type { Connect } from '../shared/store/connect.js';
import { keepPeriodBudgets } from '../shared/store/pool.js';
import { Store } from '../shared/store/store.js';
import { Resolver } from '../shared/work/resolver.js';
import { createApp } from './app.js';
import { Watcher } from './watcher.js';

interface Setup {
  config: Config;
  connect: Connect;
  log: Log;
  workerRegistry(): Registry | undefined;
}

/** A caller is told at once that Redis is away, and nothing is kept to be sent when it is back. */
const IMPATIENT = { enableOfflineQueue: false, commandTimeout: 2000, socketTimeout: 5000, maxRetriesPerRequest: null };
const CLOSE_GRACE_MS = 5000;

export async function startApi({
  config,
  connect,
  log,
  workerRegistry,
}: Setup): Promise<{ port: number; close(): Promise<void> }> {
  const warn = (error: unknown): void => log.warn({ err: error }, 'A Redis command failed.');
  const store = new Store(connect(IMPATIENT));
  await once(store.redis, 'ready');
  await store.checkFormat();

  const dispatcher = new Dispatcher(store, store.redis);
  const watcher = new Watcher(connect({ maxRetriesPerRequest: null }));
  const resolver = new Resolver(config, new Prices(config));
  const dispatchSoon = (): void => void dispatcher.dispatch().catch(warn);
  const app = createApp({
    config,
    log,
    store,
    resolver,
    watcher,
    queue: dispatcher.queue,
    workerRegistry,
    dispatchSoon,
  });

  // Node's five minutes for a request are too few for 200 MB on a slow line.
  const server = createServer({ requestTimeout: 3_600_000, keepAliveTimeout: 65_000 }, app);
  await once(server.listen(config.port, config.host), 'listening');
  // After listening, so that a second API that is started by mistake, and finds its port taken, changes nothing.
  await keepPeriodBudgets(store, config, 'api', warn);

  return {
    port: (server.address() as AddressInfo).port,
    async close(): Promise<void> {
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
