import { execSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, realpathSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { checkRedis } from '../src/cli/redis/check-redis.js';
import { freePort, tempFolder } from './support/processes.js';
import { startRedis } from './support/redis.js';
import { spawnStipend, startRole } from './support/stipend.js';
import { until } from './support/until.js';

const DEMO_JOB = { agent: 'demo', prompt: 'Look up Acme.' };

async function start(role, launch = {}) {
  const started = await startRole(role, launch);
  onTestFinished(() => void started.signal('SIGKILL'));
  return started;
}

async function refusalOf(role, launch) {
  const started = spawnStipend([role], launch);
  expect(await started.exited).toBe(1);
  expect(started.stderr()).toMatch(/^[^\n]+\n$/);
  return started.stderr();
}

async function privateRedisPid(cwd) {
  const client = new Redis(join(cwd, '.stipend/redis.sock'), { retryStrategy: () => 20, maxRetriesPerRequest: null });
  client.on('error', () => {});
  const info = await client.info('server');
  client.disconnect();
  return Number(info.match(/process_id:(\d+)/)[1]);
}

function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return true;
  } catch {
    return false;
  }
}

describe('stipend up on its private Redis', () => {
  test('prints a command that works as pasted, and keeps its folder to itself', async () => {
    const cwd = tempFolder();
    writeFileSync(join(cwd, '.env'), '\uFEFFSTIPEND_API_KEY=key-from-dot-env\r\nPORT=not-used\r\n');
    const up = await start('up', { cwd });
    const [command] = await up.waitForOutput(/curl .*\n/);
    const env = { PATH: process.env.PATH, STIPEND_API_KEY: 'key-from-dot-env' };
    expect(JSON.parse(execSync(command, { env, stdio: 'pipe' })).status).toBe('completed');
    expect(up.output()).not.toContain('key-from-dot-env');
    expect(statSync(join(cwd, '.stipend')).mode & 0o777).toBe(0o700);

    expect(await refusalOf('up', { cwd })).toContain('Another "stipend up" is using');
    expect((await up.get('/readyz')).status).toBe(200);
  });

  test('keeps its data out of git, but hides no folder that it did not make', async ({ skip }) => {
    skip(spawnSync('git', ['--version']).status !== 0);
    const cwd = tempFolder();
    const git = (words) => execSync(`git ${words}`, { cwd, env: { PATH: process.env.PATH }, stdio: 'pipe' }).toString();
    git('init');
    mkdirSync(join(cwd, 'mine'));
    writeFileSync(join(cwd, 'mine/notes.txt'), 'Mine.');
    await Promise.all([start('up', { cwd }), start('up', { cwd, env: { STIPEND_DATA_DIR: 'mine' } })]);
    expect(git('status --short')).toBe('?? mine/\n');
  });

  test('a job under way outlives a doubled Ctrl-C, and no Redis is left', async () => {
    const cwd = tempFolder();
    writeFileSync(
      join(cwd, 'gate.mjs'),
      `import { existsSync } from 'node:fs';
       export default { description: 'Waits.', parameters: { type: 'object' }, async run() {
         console.log('gate reached');
         while (!existsSync('open')) await new Promise((resolve) => setTimeout(resolve, 10));
         return 'passed the gate';
       } };`,
    );
    const first = await start('up', { cwd, config: { tools: { gate: { module: './gate.mjs' } } } });
    const { body: job } = await first.post('/v1/jobs', { ...DEMO_JOB, tools: ['gate'] });
    await first.waitForOutput(/gate reached/);
    const pid = await privateRedisPid(cwd);

    // A terminal signals the whole group, and npm then passes the same signal on.
    process.kill(-first.pid, 'SIGINT');
    first.signal('SIGINT');
    await first.waitForOutput(/Stopping/);
    writeFileSync(join(cwd, 'open'), '');
    expect(await first.exited).toBe(0);
    expect(isRunning(pid)).toBe(false);

    const second = await start('up', { cwd });
    expect((await second.get(`/v1/jobs/${job.id}?wait=30`)).body.status).toBe('completed');
    const { messages } = (await second.get(`/v1/jobs/${job.id}/messages`)).body;
    expect(messages.find((message) => message.role === 'tool').content).toBe('passed the gate');
  });

  test('a Redis that dies is started again, and kill -9 of Stipend takes it along', async () => {
    const up = await start('up');
    const { body: job } = await up.post('/v1/jobs?wait=30', DEMO_JOB);
    process.kill(await privateRedisPid(up.cwd), 'SIGKILL');
    await up.waitForOutput(/private Redis died/);
    await until(async () => (await up.get(`/v1/jobs/${job.id}`)).body.status === 'completed');

    const pid = await privateRedisPid(up.cwd);
    await up.stop('SIGKILL');
    await until(() => !isRunning(pid));
  });

  test('starts straight after a crash, with a long and odd path, and with linked packages as pnpm has them', async () => {
    const copy = tempFolder();
    for (const path of ['dist', 'examples', 'package.json', 'src/shared/store/lua'])
      cpSync(path, join(copy, path), { recursive: true });
    symlinkSync(realpathSync('node_modules'), join(copy, 'node_modules'));
    const launch = {
      command: join(copy, 'dist/cli/main.js'),
      env: { STIPEND_DATA_DIR: join(tempFolder(), `it's "é" $HOME?`, 'x'.repeat(150)) },
    };
    const first = await start('up', launch);
    const { body: job } = await first.post('/v1/jobs?wait=30', DEMO_JOB);
    expect(await refusalOf('up', launch)).toContain('Another "stipend up" is using');
    await first.stop('SIGKILL');

    const second = await start('up', launch);
    expect((await second.get(`/v1/jobs/${job.id}`)).body.status).toBe('completed');
    expect(await second.stop()).toBe(0);
  });

  test('data that Redis cannot load gets one sentence', async () => {
    const cwd = tempFolder();
    mkdirSync(join(cwd, '.stipend/appendonlydir'), { recursive: true });
    writeFileSync(join(cwd, '.stipend/appendonlydir/appendonly.aof.manifest'), 'damaged\n');
    expect(await refusalOf('up', { cwd })).toMatch(/private Redis could not start.*manifest/);
  });
});

describe('against REDIS_URL', () => {
  const PASSWORD = 'redis-password';
  let redis: Awaited<ReturnType<typeof startRedis>>;
  let REDIS_URL: string;
  const DATABASE_URL = `sqlite:${join(tempFolder(), 'stipend.db')}`;
  beforeAll(async () => {
    redis = await startRedis({ requirepass: PASSWORD, appendonly: 'no' });
    REDIS_URL = `redis://:${PASSWORD}@127.0.0.1:${redis.port}`;
  });
  afterAll(() => redis.stop());

  test('the usual mistakes get one sentence each, with no password', async () => {
    expect(await refusalOf('up', { config: { budgte: {} } })).toContain('stipend.yaml: budgte: unknown key');
    expect(await refusalOf('worker', {})).toContain('needs REDIS_URL');
    expect(await refusalOf('up', { env: { REDIS_URL } })).toMatch(/needs DATABASE_URL.*postgres:\/\/.*sqlite:PATH/);
    const port = await freePort();
    expect(await refusalOf('api', { env: { DATABASE_URL, REDIS_URL: `redis://:${PASSWORD}@127.0.0.1:${port}` } })).toBe(
      `Cannot use Redis at 127.0.0.1:${port} (ECONNREFUSED); start it, or correct REDIS_URL.\n`,
    );
    for (const url of [redis.url, REDIS_URL.replace(PASSWORD, 'wrong')]) {
      expect(await refusalOf('api', { env: { DATABASE_URL, REDIS_URL: url } })).toContain(
        'wants another user or password',
      );
    }
    expect(await refusalOf('api', { env: { DATABASE_URL, REDIS_URL: `${REDIS_URL}/99` } })).toContain(
      'DB index is out of range',
    );
  });

  test.each([
    ['everysec', '+config', true],
    ['always', '+config', false],
    ['everysec', '-config', false],
  ])('a Redis with appendfsync %s and the ACL %s is warned of: %s', async (appendfsync, rule, isWarned) => {
    const own = await startRedis({ appendfsync });
    onTestFinished(own.stop);
    await own.client.acl('SETUSER', 'default', rule);
    const warnings = [];
    await checkRedis(own.url, { warn: (message) => warnings.push(message) });
    expect(warnings).toEqual(isWarned ? [expect.stringContaining('set its appendfsync to always')] : []);
  });

  test('a Redis that may evict keys is refused', async () => {
    await redis.client.config('SET', 'maxmemory-policy', 'allkeys-lru');
    onTestFinished(async () => void (await redis.client.config('SET', 'maxmemory-policy', 'noeviction')));
    expect(await refusalOf('api', { env: { DATABASE_URL, REDIS_URL } })).toContain(
      'maxmemory-policy from allkeys-lru to noeviction',
    );
  });

  test.each([
    ['up', 'PORT'],
    ['worker', 'STIPEND_WORKER_PORT'],
  ])('%s on a port in use names %s', async (role, variable) => {
    const other = createServer().listen(0, '127.0.0.1');
    await once(other, 'listening');
    onTestFinished(() => void other.close());
    const { port } = other.address();
    const started = spawnStipend([role], { env: { DATABASE_URL, REDIS_URL, [variable]: String(port) } });
    expect(await started.exited).toBe(1);
    expect(started.stderr().trim().split('\n').at(-1)).toBe(
      `Port ${port} is in use; stop what is using it, or set ${variable} to another.`,
    );
  });

  test("a worker's metrics need an admin or a metrics key, and its probes none", async () => {
    const keys = ['user', 'admin', 'metrics'].map((role) => ({ name: role, key: `${role}-key`, role }));
    const worker = await start('worker', { env: { DATABASE_URL, REDIS_URL }, config: { keys } });
    const statusFor = async (key) => (await worker.get('/metrics', { authorization: `Bearer ${key}` })).status;
    expect(await Promise.all(['wrong', 'user-key', 'admin-key', 'metrics-key'].map(statusFor))).toEqual([
      401, 403, 200, 200,
    ]);
    expect((await worker.get('/healthz')).status).toBe(200);
    expect(await worker.stop()).toBe(0);
  });

  test('a worker checks Host, warns of no AOF, and rides out an outage that it logs once', async () => {
    const worker = await start('worker', { env: { DATABASE_URL, REDIS_URL } });
    const [foreign] = await once(get(`${worker.url}/metrics`, { headers: { host: 'example.com' } }), 'response');
    expect(foreign.resume().statusCode).toBe(403);
    expect(worker.stderr()).toContain('set its appendonly to yes');

    await until(async () => (await worker.get('/readyz')).status === 200);
    await redis.kill();
    await worker.waitForOutput(/Lost Redis/);
    await until(async () => (await worker.get('/readyz')).status === 503);
    await redis.restart();
    await until(async () => (await worker.get('/readyz')).status === 200);

    const messages = worker
      .stderr()
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).msg);
    expect(messages.filter((message) => message.startsWith('Lost Redis'))).toHaveLength(1);
    expect(worker.output()).not.toContain(PASSWORD);
  });
});
