import { execFile, spawnSync } from 'node:child_process';
import { chownSync, existsSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findPostgres } from './find-postgres.js';
import { freePort, startProcess, tempFolder } from './processes.js';

const run = promisify(execFile);
const NOBODY = 65534;
/** PostgreSQL will not run as root. */
const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;

const SETTINGS = {
  listen_addresses: '127.0.0.1',
  unix_socket_directories: '',
  shared_buffers: '16MB',
  dynamic_shared_memory_type: 'mmap',
  // Every commit still reaches the kernel before its reply, so kill -9 loses none, and no disk is waited for.
  fsync: 'off',
};

export type TestPostgres = Awaited<ReturnType<typeof startPostgres>>;

/** A real PostgreSQL on its own port, with its data in `folder`. `settings` are those of postgresql.conf. */
export async function startPostgres(settings: Record<string, string> = {}, folder = tempFolder()) {
  const data = join(handOver(folder), 'data');
  await run('cp', ['-Rp', await emptyCluster(), data]);
  const port = await freePort();
  const args = Object.entries({ ...SETTINGS, port, ...settings }).map(([name, value]) => `--${name}=${value}`);

  async function launch() {
    const started = startProcess(program('postgres'), ['-D', data, ...args], { cwd: folder, ...user });
    await started.waitForOutput(/ready to accept connections/);
    return started;
  }
  let server = await launch();

  /** Each connection has a process, in a group of its own. The server is stopped first, so that it starts no more. */
  function signalAll(signal: NodeJS.Signals) {
    server.signal('SIGSTOP');
    const { stdout } = spawnSync('pgrep', ['-x', '-P', String(server.pid), 'postgres'], { encoding: 'utf8' });
    const children = stdout.match(/\d+/g);
    if (children) spawnSync('sh', ['-c', `kill -s ${signal.slice('SIG'.length)} "$@"`, 'kill', ...children]);
    server.signal(signal);
  }
  async function kill() {
    signalAll('SIGKILL');
    await server.exited;
  }

  return {
    url: `postgres://stipend@127.0.0.1:${port}/postgres`,
    port,
    output: () => server.output(),
    /** kill -9. */
    kill,
    /** Its connections stay open, and nothing is answered until `thaw`. */
    freeze: () => signalAll('SIGSTOP'),
    thaw: () => signalAll('SIGCONT'),
    /** Starts it again on the same port and data, after a kill -9 if it still runs. */
    async restart() {
      await kill();
      server = await launch();
    },
    async stop() {
      signalAll('SIGCONT');
      // Unlike a kill, this gives its shared memory back.
      await server.stop('SIGQUIT');
      await rm(data, { recursive: true, force: true });
    },
  };
}

let template: Promise<string> | undefined;

/** Made once in a test run, since a copy takes a tenth of the time. */
function emptyCluster(): Promise<string> {
  template ??= (async () => {
    const path = join(tmpdir(), 'empty-postgres');
    if (existsSync(path)) return path;
    const cwd = handOver(tempFolder());
    const options = ['--username=stipend', '--auth=trust', '--encoding=UTF8', '--no-locale', '--wal-segsize=1'];
    await run(program('initdb'), [...options, '--no-sync', 'data'], { cwd, ...user });
    // Another test file may have been quicker.
    await rename(join(cwd, 'data'), path).catch((error) => existsSync(path) || Promise.reject(error));
    return path;
  })();
  return template;
}

function handOver(folder: string): string {
  if (user) chownSync(folder, user.uid, user.gid);
  return folder;
}

function program(name: string): string {
  const folder = findPostgres();
  if (!folder) throw new Error('PostgreSQL is not installed.');
  return join(folder, name);
}
