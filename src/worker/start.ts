import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Registry } from 'prom-client';
import type { Archive } from '../shared/archive/archive.js';
import type { Config } from '../shared/config/config.js';
import { randomToken } from '../shared/domain/ids.js';
import type { Log } from '../shared/log.js';
import { Dispatcher } from '../shared/queue/dispatcher.js';
import { warnUnlessKnown } from '../shared/repeat.js';
import type { Connect } from '../shared/store/connect.js';
import { QUEUE_PREFIX } from '../shared/store/connect.js';
import { Store } from '../shared/store/store.js';
import { listenToAborts } from '../shared/store/watcher.js';
import { createBackend } from '../shared/work/backend.js';
import { Histograms } from './histograms.js';
import { Models } from './model/models.js';
import { Margins } from './runs/margins.js';
import { guardMemory } from './runs/memory.js';
import { Runner } from './runs/runner.js';
import { fillSlots } from './runs/slots.js';
import { Telemetry } from './telemetry.js';
import { Toolbox } from './tools/toolbox.js';
import { startChores } from './upkeep/chores.js';
import { Pacer } from './upkeep/pacer.js';
import { startWebhooks } from './webhooks/webhooks.js';

export interface RunningWorker {
  registry: Registry;
  /** Why it is not ready, if it is not. */
  trouble(): Promise<string | undefined>;
  /** Waits for the calls in flight, until `hurry` cuts them off. */
  close(hurry: AbortSignal): Promise<void>;
}

/** A stop waits this long for a Redis that is away. */
const PATIENCE_MS = 25_000;
const LAST_WRITES_MS = 2000;

/** Commands wait out an outage and are then sent again. A connection that has gone silent is dropped. */
const PATIENT = { maxRetriesPerRequest: null, socketTimeout: 12_000 };

export async function startWorker({
  config,
  connect,
  archive,
  log,
}: {
  config: Config;
  connect: Connect;
  archive: Archive;
  log: Log;
}): Promise<RunningWorker> {
  const warn = (error: unknown): void => warnUnlessKnown(log, error, 'A command to a store failed.');
  const store = new Store(connect({ ...PATIENT }));
  const backend = createBackend(config, store, archive, log);

  const toolbox = await Toolbox.open(config, log);
  const models = new Models(config);
  const workerId = randomToken();
  const histograms = new Histograms();
  // OpenTelemetry is loaded only where it is switched on.
  const tracing = config.traceProtocol
    ? await (await import('./traces/tracing.js')).startTracing(store, { config, log, workerId })
    : undefined;
  const telemetry = new Telemetry(tracing ? [histograms, tracing.subscriber] : [histograms]);
  const connection = connect(PATIENT);
  const dispatcher = new Dispatcher(backend, connection, warn);
  const pacer = new Pacer(dispatcher, config.concurrency, log);
  const runner = new Runner({ ...backend, config, log, models, toolbox, telemetry, margins: new Margins() }, pacer);

  const subscriber = connect(PATIENT);
  await listenToAborts(subscriber, (target) => runner.abort(target));
  subscriber.on('ready', () => runner.abortCancelled().catch(warn));

  const slots = fillSlots(config.concurrency, (entry) => runner.process(entry), connection, log);

  const stopping = new AbortController();
  // Every chore listens to it.
  setMaxListeners(0, stopping.signal);
  const webhooks = startWebhooks({ config, outbox: backend.archive.outbox, connection, prefix: QUEUE_PREFIX, log });
  backend.health.worker = workerId;
  // On a full disk this write ends Redis each time that it is sent, and the start must go on to say so.
  await Promise.race([
    store.upkeep.report({ worker: workerId, crowded: false }).catch(warn),
    sleep(1000, undefined, { ref: false }),
  ]);
  backend.health.watch(stopping.signal);
  guardMemory({ runner, slots, pacer, log }, stopping.signal);
  const finishChores = startChores(backend, { config, webhooks, models, dispatcher, log, workerId }, stopping.signal);

  // A module tool can throw from a timer or drop a promise. Dying of that would cost every call in flight.
  const onStrayError = (err: unknown): void => log.error({ err }, 'Nothing caught this error. Check the module tools.');
  process.on('uncaughtException', onStrayError);

  async function handOn(): Promise<void> {
    await Promise.all([slots.close(), webhooks.close(), finishChores()]);
    pacer.stop();
    await Promise.all([dispatcher.dispatch(), store.upkeep.signOff(workerId)]);
  }

  async function cutOffAtLast(hurry: AbortSignal): Promise<void> {
    const timeouts = [...config.providers.values(), ...config.tools.values()].map((one) => one.timeout_seconds);
    const deadline = Date.now() + 1000 * Math.max(...timeouts) + PATIENCE_MS;
    do await sleep(PATIENCE_MS, undefined, { ref: false, signal: hurry }).catch(() => {});
    while (!hurry.aborted && store.isConnected && Date.now() < deadline);
    runner.abortAll();
    await sleep(LAST_WRITES_MS, undefined, { ref: false });
  }

  return {
    registry: histograms.registry,
    trouble: async () => (stopping.signal.aborted ? 'The worker is stopping.' : backend.health.check()),
    async close(hurry): Promise<void> {
      stopping.abort();
      runner.drain();
      await Promise.race([handOn(), cutOffAtLast(hurry)]);
      pacer.stop();
      await Promise.all([toolbox.close(), models.close(), tracing?.close()]);
      process.off('uncaughtException', onStrayError);
    },
  };
}
