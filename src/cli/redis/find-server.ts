import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { StartupError } from '../../shared/config/startup-error.js';
import { OLDEST_REDIS } from './check-redis.js';

const run = promisify(execFile);
const APT_TIMEOUT_MS = 120_000;

export interface RedisProgram {
  command: string;
  env: NodeJS.ProcessEnv;
}

/** A Redis server to run: the one on PATH, else Debian's or Ubuntu's package, unpacked without root. */
export async function findRedisServer(): Promise<RedisProgram> {
  // Redis has no use for the rest of the environment, which holds providers' keys.
  const env = { PATH: process.env.PATH };
  for (const command of ['redis-server', 'valkey-server']) {
    if (await isUsable({ command, env })) return { command, env };
  }
  if (!existsSync('/etc/debian_version')) throw notInstalled('none is on PATH');

  const folder = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'stipend', `redis-${process.arch}`);
  if (!existsSync(folder)) {
    console.log(
      `No Redis is on PATH, so the distribution's package is being unpacked into ${folder} (once, without root).`,
    );
    await unpackPackage(folder).catch((error: Error) => {
      if (!existsSync(folder)) throw notInstalled(`fetching it failed: ${error.message.trim().split('\n').at(-1)}`);
    });
  }
  const libraries = (await readdir(join(folder, 'usr/lib'))).map((name) => join(folder, 'usr/lib', name));
  const unpacked = { command: join(folder, 'redis-server'), env: { ...env, LD_LIBRARY_PATH: libraries.join(':') } };
  if (await isUsable(unpacked)) return unpacked;
  throw new StartupError(
    `The distribution's Redis in ${folder} is older than ${OLDEST_REDIS} or does not run; install one as https://redis.io/downloads says, or set REDIS_URL.`,
  );
}

async function isUsable({ command, env }: RedisProgram): Promise<boolean> {
  const { stdout } = await run(command, ['--version'], { env }).catch(() => ({ stdout: '' }));
  return Number(stdout.match(/v=(\d+)/)?.[1]) >= OLDEST_REDIS;
}

async function unpackPackage(folder: string): Promise<void> {
  await mkdir(dirname(folder), { recursive: true });
  const work = await mkdtemp(`${folder}-`);
  try {
    await mkdir(join(work, 'lists/partial'), { recursive: true });
    await mkdir(join(work, 'archives/partial'), { recursive: true });
    const settings = [`Dir::State::Lists=${work}/lists`, `Dir::Cache=${work}`, 'Debug::NoLocking=1'];
    const apt = (...args: string[]): Promise<unknown> =>
      run('apt-get', [...settings.flatMap((setting) => ['-o', setting]), '-qq', ...args], {
        cwd: work,
        timeout: APT_TIMEOUT_MS,
      });
    await apt('update');
    await apt('download', 'redis-tools', 'libjemalloc2', 'liblzf1', 'libatomic1');
    for (const name of await readdir(work)) {
      if (name.endsWith('.deb')) await run('dpkg-deb', ['-x', name, 'root'], { cwd: work });
    }
    // Debian ships one program, which acts as the server when it is started under that name.
    await symlink('usr/bin/redis-check-rdb', join(work, 'root/redis-server'));
    // One rename, so that an interrupted or simultaneous start never finds half of it.
    await rename(join(work, 'root'), folder);
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

function notInstalled(reason: string): StartupError {
  return new StartupError(
    `Stipend needs Redis ${OLDEST_REDIS} or later, and ${reason}; set REDIS_URL, or run: ${installCommand()}`,
  );
}

function installCommand(): string {
  if (process.platform === 'darwin') return 'brew install redis';
  if (process.platform === 'win32') return 'wsl --install (and start Stipend inside it)';
  if (existsSync('/etc/alpine-release')) return 'apk add redis';
  if (existsSync('/etc/arch-release')) return 'sudo pacman -S valkey';
  if (existsSync('/etc/redhat-release')) return 'sudo dnf install valkey';
  return 'sudo apt-get install redis-server';
}
