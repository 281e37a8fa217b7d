import { connect } from 'node:net';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { StartupError } from '../../shared/config/startup-error.js';
import type { Log } from '../../shared/log.js';
import { claimDataFolder } from './data-folder.js';
import { findRedisServer, type RedisProgram } from './find-server.js';
import { spawnTethered } from './tethered.js';

const SOCKET_NAME = 'redis.sock';
const RESTART_PAUSE_MS = 1000;
const SETTINGS = {
  port: '0',
  unixsocket: SOCKET_NAME,
  unixsocketperm: '700',
  save: '',
  appendonly: 'yes',
  // With everysec, Redis answers before it has written, and a crash could forget the hold of a call that was sent.
  appendfsync: 'always',
  // Only work under way is in it. Its rewrites and the workers need the rest.
  maxmemory: String(Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 4)),
  'maxmemory-policy': 'noeviction',
};

interface Server {
  /** False when it exited first. */
  ready: Promise<boolean>;
  /** Gives the last line that it printed. */
  exited: Promise<string>;
  stop(): void;
}

/** Runs a Redis on a socket in the data folder, and starts it again if it dies. */
export async function startPrivateRedis(
  dataDir: string,
  log: Log,
): Promise<{ address: string; stop(): Promise<void> }> {
  const program = await findRedisServer();
  const folder = await claimDataFolder(dataDir);
  const address = join(folder.shortPath, SOCKET_NAME);
  await endLeftoverServer(address);

  let server = launch(program, dataDir);
  if (!(await server.ready)) {
    await folder.release();
    throw new StartupError(`The private Redis could not start on the data in ${dataDir}: ${await server.exited}`);
  }

  let isStopping = false;
  async function supervise(): Promise<void> {
    for (;;) {
      const lastLine = await server.exited;
      if (isStopping) return;
      log.error({ last_line: lastLine }, 'The private Redis died; starting it again.');
      if (!(await server.ready)) await sleep(RESTART_PAUSE_MS);
      if (isStopping) return;
      server = launch(program, dataDir);
    }
  }
  const supervised = supervise();

  return {
    address,
    async stop(): Promise<void> {
      isStopping = true;
      server.stop();
      await supervised;
      await folder.release();
    },
  };
}

/** After a crash, the last run's server may still be writing its files. */
function endLeftoverServer(socketPath: string): Promise<void> {
  return new Promise((resolve) => {
    const socket = connect(socketPath, () => socket.write('SHUTDOWN NOSAVE FORCE\r\n'));
    socket
      .on('error', () => {})
      .on('close', () => resolve())
      .resume();
  });
}

function launch({ command, env }: RedisProgram, dataDir: string): Server {
  const args = Object.entries(SETTINGS).flatMap(([name, value]) => [`--${name}`, value]);
  const child = spawnTethered(command, args, { cwd: dataDir, env });
  let lastLine = '';
  const exited = new Promise<string>((resolve) => {
    child.on('close', () => resolve(lastLine)).on('error', (error) => resolve(error.message));
  });
  const ready = new Promise<boolean>((resolve) => {
    exited.then(() => resolve(false));
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        lastLine = line.replace(/^\d+:\w .*? [#*] /, '') || lastLine;
        if (/ready to accept connections/i.test(line)) resolve(true);
      });
    }
  });
  return { ready, exited, stop: () => child.stdin.destroy() };
}
