import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { freezeDatabase } from '../support/crashes/outages.js';
import {
  checkAnswers,
  poolNanos,
  resultsOf,
  startScene,
  whenOutOfRedis,
  whenReady,
  whenUnready,
} from '../support/crashes/scene.js';
import { DATABASES, query } from '../support/database.js';
import { callsOnce, never, rows, startEndpoint, workOn } from '../support/jobs.js';
import { takesTurns } from '../support/pool.js';
import { freePort, tempFolder } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { spawnStipend } from '../support/stipend.js';
import { until } from '../support/until.js';

async function refusalAtStart(env: Record<string, string>) {
  const started = spawnStipend(['worker'], { env });
  expect(await started.exited).toBe(1);
  // The tests' Redis does not sync, which is warned of first.
  return started.stderr().replace(/^.*set its appendfsync to always.*\n/, '');
}

const LOSSES = [
  { when: 'before a start', database: 'sqlite' },
  { when: 'while Stipend runs', database: DATABASES.at(-1) },
] as const;

describe.concurrent('Redis', { timeout: 120_000 }, () => {
  test.for(LOSSES)('comes back empty $when, on $database', async ({ database, when }, context) => {
    const endpoint = await startEndpoint();
    context.onTestFinished(endpoint.close);
    let [isStuck, stuck] = [true, 0];
    const scene = await startScene(context, {
      database,
      provider: { max_concurrent: 100 },
      env: { STIPEND_API_KEY: 'admin-key-0123456789' },
      config: {
        budget: { usd: 50, per: 'month' },
        keys: [{ name: 'team', key: 'team-key-0123456789', budget: { usd: 5, per: 'day' } }],
        tools: { refund: { http: endpoint.url, approval: true }, clerk: { agent: 'clerk' } },
        agents: { clerk: { tools: ['refund'] } },
      },
      standIn: {
        reply(call) {
          if (isStuck && /^(row [5-9]|Stuck\.)$/.test(call.prompt) && ++stuck) return never;
          const name = call.prompt === 'Stuck.' ? undefined : call.body.tools?.[0]?.function.name;
          const task = call.prompt === 'Delegate.' ? 'Stuck.' : 'Refund.';
          return (name ? callsOnce({ name, arguments: { task } }) : takesTurns(1))(call);
        },
      },
    });
    const team = { authorization: 'Bearer team-key-0123456789' };
    const { body: ended } = await scene.post(
      '/v1/jobs?wait=30',
      { prompt: 'Done.' },
      { ...team, 'idempotency-key': 'k' },
    );
    const finished = await scene.runBatch(3);
    const trial = await scene.runBatch(4, { first: 2 });
    const waiting = await scene.run({ tools: ['clerk'] });
    const underWay = await scene.start({ prompt: 'Stuck.' });
    const { body: open } = await scene.post('/v1/batches', { jobs: rows(12), budget: { usd: 40 } });
    const { body: families } = await scene.post('/v1/batches', {
      jobs: ['Delegate.', 'Ask.'].map((prompt) => ({ prompt, tools: ['clerk'] })),
    });
    await until(() => stuck === 7);
    await scene.when(open, ({ counts }) => counts.completed === 7);
    await scene.when(families, ({ counts }) => counts.waiting === 1);
    await until(async () => (await scene.redis.client.xlen('{stipend}:changes')) === 0);
    const spendOf = ({ spent, budget, keys }) => [spent, budget, keys.map((key) => [key.spent, key.budget])];
    const before = { pool: spendOf((await scene.get('/v1/pool')).body), open: await scene.read(open) };
    const [calls, results] = [scene.standIn.callCount, await resultsOf(scene, finished)];

    if (when === 'before a start') await scene.api.stop('SIGKILL');
    await scene.redis.restartEmpty();
    isStuck = false;
    if (when === 'before a start') await scene.add('up', { PORT: String(scene.api.port) });
    await scene.when(open, ({ status }) => status === 'paused');

    expect(spendOf((await scene.get('/v1/pool')).body)).toEqual(before.pool);
    expect(await scene.read(ended)).toEqual(ended);
    expect(await resultsOf(scene, finished)).toEqual(results);
    expect((await scene.post('/v1/jobs', { prompt: 'Done.' }, { ...team, 'idempotency-key': 'k' })).body.id).toBe(
      ended.id,
    );
    expect(await scene.read(open)).toMatchObject({
      detail: expect.stringContaining('may be missing'),
      counts: { completed: 7, paused: 5, running: 0 },
      spent: before.open.spent,
      budget: { usd: 40 },
      held: { usd: 0 },
    });
    await scene.when(underWay, ({ error }) => error?.code === 'progress_lost');
    expect(scene.standIn.callCount).toBe(calls);

    await scene.resume(open);
    await checkAnswers(scene, open);
    expect(scene.standIn.callCount).toBe(calls + 5);
    expect(await scene.resume(trial)).toMatchObject({ pause_reason: 'trial', counts: { completed: 2 } });
    await scene.resume(trial);
    await checkAnswers(scene, trial);
    expect((await scene.resume(underWay)).output).toBe('Answer to Stuck.');

    await scene.post(`/v1/batches/${families.id}/continue`);
    for (const job of [await scene.read(waiting), (await resultsOf(scene, families))[1]])
      await scene.answer(job, { tool_call_id: job.pending_tool_calls[0].id, approve: true });
    await scene.when(waiting, ({ output }) => /found/.test(output));
    await scene.when(families, ({ counts }) => counts.completed === 2);
    expect(endpoint.requests).toHaveLength(2);
    await whenOutOfRedis(scene, open, trial, families, waiting, underWay);
    expect((await scene.get('/v1/pool')).body).toMatchObject({
      counts: { queued: 0, running: 0, waiting: 0, paused: 0 },
      held: { usd: 0 },
    });
  });

  test('comes back empty with a clock that is behind', async (context) => {
    const scene = await startScene(context, {});
    await whenOutOfRedis(scene, await scene.run());
    await scene.api.stop();
    const ahead = Date.now() + 3_600_000;
    await query(scene.databaseUrl, `update archive set position = '${ahead}-0'`);
    await scene.redis.restartEmpty();
    const up = await scene.add('up');
    await whenOutOfRedis(scene, await workOn(up).run());
    expect((await query(scene.databaseUrl, 'select position from archive'))[0].position).toMatch(`${ahead}-`);
  });

  test('loses its last moments, and spend that it tells of again is counted once', async (context) => {
    const scene = await startScene(context, { standIn: { reply: takesTurns(1) } });
    const mend = await freezeDatabase(scene);
    const job = await scene.run();
    await scene.api.stop('SIGKILL');
    await mend();
    const { client } = scene.redis;
    const names = await client.keys('{stipend}:*');
    const copies = await Promise.all(names.map((name) => client.dumpBuffer(name)));

    const second = await scene.add('up');
    await whenOutOfRedis(scene, job, await workOn(second).run());
    await second.stop('SIGKILL');
    await client.flushall();
    for (const [i, name] of names.entries())
      if (copies[i] && !name.includes(':lease:')) await client.restore(name, 0, copies[i]);

    const third = await scene.add('up');
    await whenOutOfRedis(scene, job);
    expect(await workOn(third).read(job)).toEqual(job);
    expect(await query(scene.databaseUrl, 'select sum(cost) as nanos from spend')).toEqual([
      { nanos: scene.standIn.billNanos },
    ]);
  });

  test.for(DATABASES)('and a %s that it does not belong with are refused', async (database, context) => {
    const scene = await startScene(context, { database });
    await whenOutOfRedis(scene, await scene.run());
    const env = { REDIS_URL: scene.redis.url, DATABASE_URL: scene.databaseUrl };
    const another = { ...env, DATABASE_URL: `sqlite:${join(tempFolder(), 'another.db')}` };
    expect(await refusalAtStart(another)).toMatch(/^Redis and the database do not belong .* another database.*\n$/);

    // A backup of either differs from the other in its position.
    await query(scene.databaseUrl, "update archive set position = '1-0'");
    expect(await refusalAtStart(env)).toMatch(/the database is an older copy/);
    await whenUnready(scene, /the database is an older copy/);
    await query(scene.databaseUrl, `update archive set position = '${Date.now() + 3_600_000}-0'`);
    await whenUnready(scene, /Redis is an older copy/);
  });

  test('as a cluster is refused', async (context) => {
    const redis = await startRedis({ 'cluster-enabled': 'yes', 'cluster-port': String(await freePort()) });
    context.onTestFinished(redis.stop);
    const env = { REDIS_URL: redis.url, DATABASE_URL: `sqlite:${join(tempFolder(), 'stipend.db')}` };
    expect(await refusalAtStart(env)).toMatch(/^Redis runs as a cluster.*\n$/);
  });

  test('turns read-only in a switchover, and the API, the worker and its queue connect again', async (context) => {
    const settings = { 'repl-diskless-sync-delay': '0' };
    const [old, next] = await Promise.all([startRedis(settings), startRedis(settings)]);
    context.onTestFinished(async () => void (await Promise.all([old.stop(), next.stop()])));
    await next.client.replicaof('127.0.0.1', old.port);
    await until(async () => /state=online/.test(await old.client.info('replication')));
    // One address, as a managed Redis has. Open connections stay where they are.
    let primary = old;
    const address = createServer((client) => {
      const server = connect(primary.port, '127.0.0.1');
      client.on('error', () => server.destroy()).pipe(server);
      server.on('error', () => client.destroy()).pipe(client);
    });
    await once(address.listen(0, '127.0.0.1'), 'listening');
    context.onTestFinished(() => void address.close());
    const scene = await startScene(context, {
      workers: 1,
      env: { REDIS_URL: `redis://127.0.0.1:${(address.address() as AddressInfo).port}`, STIPEND_CONCURRENCY: '4' },
      standIn: { reply: takesTurns(1, { delayMs: 50 }) },
    });
    const { body: batch } = await scene.post('/v1/batches', { jobs: rows(100) });
    await scene.standIn.waitForCalls(20);

    await old.client.failover();
    await until(async () => /role:master/.test(await next.client.info('replication')));
    primary = next;
    const job = await until(
      async () => (await scene.post('/v1/jobs', { prompt: 'After.' }, { 'idempotency-key': 'k' })).body.id,
      { timeoutMs: 20_000 },
    );
    expect((await scene.get(`/v1/jobs/${job}?wait=20`)).body.status).toBe('completed');
    await checkAnswers(scene, batch);
    expect([scene.standIn.callCount, await poolNanos(scene)]).toEqual([101, scene.standIn.billNanos]);
    await Promise.all([scene, ...scene.workers].map(whenReady));
  });
});
