import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Archive, openArchive } from '../shared/archive/archive.js';
import type { Config } from '../shared/config/config.js';
import { loadConfig } from '../shared/config/load-config.js';
import { StartupError } from '../shared/config/startup-error.js';
import { createLog, type Log } from '../shared/log.js';
import type { Connect } from '../shared/store/connect.js';
import { Store } from '../shared/store/store.js';
import { needsUpgrade, pairStores } from '../shared/work/pairing.js';
import type { RunningWorker } from '../worker/start.js';
import { apiBanner, workerBanner } from './banner.js';
import { checkRedis } from './redis/check-redis.js';
import { redisConnections } from './redis/connections.js';
import { startPrivateRedis } from './redis/private-redis.js';
import { stopSignal } from './stop-signal.js';

export type Role = 'up' | 'api' | 'worker';

const WORKER_STOPPING =
  'Stopping once the calls under way have ended. Ctrl-C again stops now, and may pay for them twice.';

interface Context {
  config: Config;
  connect: Connect;
  archive: Archive;
  log: Log;
}

interface Closable {
  close(hurry: AbortSignal): Promise<void>;
}

/** Runs a role until a signal stops it. */
export async function serve(role: Role): Promise<void> {
  const config = loadConfig(process.env, process.cwd());
  if (role !== 'up' && !config.redisUrl) {
    throw new StartupError(
      `"stipend ${role}" needs REDIS_URL, such as redis://127.0.0.1:6379; "stipend up" runs everything on a Redis of its own.`,
    );
  }
  if (config.redisUrl && !config.databaseUrl) {
    throw new StartupError(
      'REDIS_URL needs DATABASE_URL beside it: postgres://user:password@host:5432/stipend for any number of machines, or sqlite:PATH for a file that the processes of one machine share.',
    );
  }
  const log = createLog(config);
  const redis = config.redisUrl
    ? { address: config.redisUrl, stop: undefined }
    : await startPrivateRedis(config.dataDir, log);
  const { connect, disconnectAll } = redisConnections(redis.address, log);
  const databaseUrl = config.databaseUrl ?? `sqlite:${join(config.dataDir, 'stipend.db')}`;
  const archive = await openArchive(databaseUrl);
  const running: Closable[] = [];
  const hurry = new AbortController();
  try {
    await checkRedis(redis.address, log);
    const connection = connect();
    const stores = { store: new Store(connection), archive };
    if (await needsUpgrade(stores)) {
      const { upgradeFormat1 } = await import('../shared/work/upgrade/upgrade.js');
      await upgradeFormat1({ ...stores, connect, retentionDays: config.retention_days, log });
    }
    await pairStores(stores, log);
    connection.disconnect();
    const stopped = stopSignal(role === 'api' ? 'Stopping.' : WORKER_STOPPING, hurry);
    console.log(await startRole(role, { config, connect, archive, log }, running));
    await stopped;
  } finally {
    await Promise.all(
      running.map((part) => part.close(hurry.signal).catch((err) => log.error({ err }, 'Could not stop cleanly.'))),
    );
    disconnectAll();
    // A database that has frozen must not keep the process from ending.
    await Promise.race([archive.close(), sleep(1000)]);
    await redis.stop?.();
  }
}

/** Adds each part to `running` as it starts, so that a later failure still closes it. Returns what to print. */
async function startRole(role: Role, context: Context, running: Closable[]): Promise<string> {
  const { config } = context;
  if (role === 'worker') {
    const [worker, { startHealthServer }] = await Promise.all([
      startWorker(context),
      import('../worker/health-server.js'),
    ]);
    running.push(worker);
    const health = await startHealthServer(config, worker).catch(
      explainListenError('STIPEND_WORKER_PORT', config.host),
    );
    // Probes and scrapes are answered until the last job has been handed on.
    running[0] = { close: (hurry) => worker.close(hurry).finally(health.close) };
    return workerBanner(config, health.port);
  }

  // The API goes first, so that no job is started by a process that then finds its port in use.
  let worker: RunningWorker | undefined;
  const { startApi } = await import('../api/start.js');
  const api = await startApi({ ...context, workerRegistry: () => worker?.registry }).catch(
    explainListenError('PORT', config.host),
  );
  running.push(api);
  if (role === 'up') {
    worker = await startWorker(context);
    running.push(worker);
  }
  return apiBanner(config, api.port, role === 'up');
}

async function startWorker(context: Context): Promise<RunningWorker> {
  return (await import('../worker/start.js')).startWorker(context);
}

function explainListenError(
  portVariable: string,
  host: string,
): (error: NodeJS.ErrnoException & { port?: number }) => never {
  return (error) => {
    if (error.syscall !== 'listen' && error.syscall !== 'getaddrinfo') throw error;
    if (error.code === 'EADDRINUSE') {
      throw new StartupError(`Port ${error.port} is in use; stop what is using it, or set ${portVariable} to another.`);
    }
    if (error.code === 'EACCES') {
      throw new StartupError(`This user may not listen on port ${error.port}; set ${portVariable} to one above 1023.`);
    }
    throw new StartupError(`Cannot listen on ${host} (${error.code}); set STIPEND_HOST to an address of this machine.`);
  };
}
