import { setTimeout as sleep } from 'node:timers/promises';
import type { Registry } from 'prom-client';
import type { Config } from '../shared/config/config.js';
import { randomToken } from '../shared/domain/ids.js';
import type { Log } from '../shared/log.js';
import { Prices } from '../shared/pricing/prices.js';
import { Dispatcher } from '../shared/queue/dispatcher.js';
import type { Connect } from '../shared/store/connect.js';
import { channels, keys, QUEUE_PREFIX } from '../shared/store/keys.js';
import { keepPeriodBudgets } from '../shared/store/pool.js';
import { Store } from '../shared/store/store.js';
import { Resolver } from '../shared/work/resolver.js';
import { Histograms } from './histograms.js';
import { Models } from './model/models.js';
import { Runner } from './runs/runner.js';
import { fillSlots } from './runs/slots.js';
import { Toolbox } from './tools/toolbox.js';
import { emptyOutbox } from './upkeep/outbox.js';
import { Pacer } from './upkeep/pacer.js';
import { repeat } from './upkeep/repeat.js';
import { enforceRetention, reportAlive, sweep } from './upkeep/sweep.js';
import { startWebhooks } from './webhooks/webhooks.js';

export interface RunningWorker {
  registry: Registry;
  ready(): boolean;
  close(): Promise<void>;
}

/** How long calls in flight get to end after SIGTERM, and how long storing their end may then take. */
const GRACE_MS = 25_000;
const LAST_WRITES_MS = 2000;

/** Commands wait out an outage and are then sent again. A connection that has gone silent is dropped. */
const PATIENT = { maxRetriesPerRequest: null, socketTimeout: 12_000 };

export async function startWorker({
  config,
  connect,
  log,
}: {
  config: Config;
  connect: Connect;
  log: Log;
}): Promise<RunningWorker> {
  const warn = (error: unknown): void => log.warn({ err: error }, 'A Redis command failed.');
  const store = new Store(connect({ ...PATIENT }));
  await store.checkFormat();
  await keepPeriodBudgets(store, config, 'worker', warn);

  const toolbox = await Toolbox.open(config, log);
  const models = new Models(config);
  const histograms = new Histograms();
  const resolver = new Resolver(config, new Prices(config));
  const connection = connect(PATIENT);
  const dispatcher = new Dispatcher(store, connection);
  const pacer = new Pacer(dispatcher, config.concurrency, log);
  const runner = new Runner({ config, log, store, resolver, models, toolbox, histograms }, pacer);

  const subscriber = connect(PATIENT).on('message', (_channel, target) => runner.abort(target));
  await subscriber.subscribe(channels.abort);
  subscriber.on('ready', () => runner.abortCancelled().catch(warn));

  const slots = fillSlots(config.concurrency, (entry) => runner.process(entry), connection, log);

  const workerId = randomToken();
  const stopping = new AbortController();
  const webhooks = startWebhooks({ config, connection, prefix: QUEUE_PREFIX, log });
  await reportAlive(store, workerId);
  void repeat('report this worker', 2000, () => reportAlive(store, workerId), stopping.signal, log);
  void repeat('sweep up', 500, () => sweep(store), stopping.signal, log);
  void repeat('remove old work', 1000, () => enforceRetention(store, config.retention_days), stopping.signal, log);
  void repeat('queue webhooks', 200, () => emptyOutbox(store, webhooks), stopping.signal, log);

  // A module tool can throw from a timer or drop a promise. Dying of that would cost every call in flight.
  const onStrayError = (err: unknown): void => log.error({ err }, 'Nothing caught this error. Check the module tools.');
  process.on('uncaughtException', onStrayError);

  async function handOn(): Promise<void> {
    await Promise.all([slots.close(), webhooks.close()]);
    pacer.stop();
    await Promise.all([dispatcher.dispatch(), store.redis.zrem(keys.workers, workerId)]);
  }

  return {
    registry: histograms.registry,
    ready: () => store.redis.status === 'ready' && !stopping.signal.aborted,
    async close(): Promise<void> {
      stopping.abort();
      runner.drain();
      const cutOff = setTimeout(() => runner.abortAll(), GRACE_MS);
      await Promise.race([handOn(), sleep(GRACE_MS + LAST_WRITES_MS, undefined, { ref: false })]).finally(() =>
        clearTimeout(cutOff),
      );
      pacer.stop();
      await Promise.all([toolbox.close(), models.close()]);
      process.off('uncaughtException', onStrayError);
    },
  };
}
