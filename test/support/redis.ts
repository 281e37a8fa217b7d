import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { findRedisServer } from '../../src/cli/redis/find-server.js';
import { freePort, startProcess, tempFolder } from './processes.js';

export type TestRedis = Awaited<ReturnType<typeof startRedis>>;

/** A real Redis with AOF, on its own port and folder. `settings` are those of redis.conf. */
export async function startRedis(settings: Record<string, string> = {}) {
  const { command, env } = await findRedisServer();
  const port = await freePort();
  const folder = tempFolder();
  // With `appendfsync no` every write reaches the kernel before its reply, so kill -9 loses none, and no disk is waited for.
  const all = { port: String(port), bind: '127.0.0.1', save: '', appendonly: 'yes', appendfsync: 'no', ...settings };
  const args = Object.entries(all).flatMap(([name, value]) => [`--${name}`, value]);

  async function launch() {
    const started = startProcess(command, args, { cwd: folder, env });
    await started.waitForOutput(/ready to accept connections/i);
    return started;
  }

  let server = await launch();
  const client = new Redis(port, '127.0.0.1', {
    lazyConnect: true,
    password: settings.requirepass,
    retryStrategy: () => 50,
    maxRetriesPerRequest: null,
  });
  client.on('error', () => {});
  return {
    url: `redis://127.0.0.1:${port}`,
    port,
    /** For looking at what is stored. It reconnects after a restart. */
    client,
    signal: (signal: NodeJS.Signals) => server.signal(signal),
    /** kill -9. */
    kill: () => server.stop('SIGKILL'),
    /** Starts it again on the same port and data, after a kill -9 if it still runs. */
    async restart() {
      await server.stop('SIGKILL');
      server = await launch();
    },
    /** As when its disk was lost. */
    async restartEmpty() {
      await server.stop('SIGKILL');
      rmSync(join(folder, 'appendonlydir'), { recursive: true });
      server = await launch();
    },
    async stop() {
      client.disconnect();
      await server.stop('SIGKILL');
    },
  };
}
