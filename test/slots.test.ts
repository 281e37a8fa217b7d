import { expect, onTestFinished, test } from 'vitest';
import { QUEUE_PREFIX } from '../src/shared/store/connect.js';
import { keys } from '../src/shared/store/keys.js';
import { gate } from './support/gate.js';
import { type Pool, startPool, takesTurns } from './support/pool.js';
import { startProcess } from './support/processes.js';
import { cleanEnv, STIPEND_COMMAND } from './support/stipend.js';
import { until } from './support/until.js';

const rowsInBullMq = (pool: Pool) => pool.redis.client.zcard(`${QUEUE_PREFIX}:jobs:prioritized`);

async function startHeld(slots: number, options = {}) {
  const held = gate();
  const pool = await startPool({
    env: { STIPEND_CONCURRENCY: String(slots) },
    ...options,
    standIn: { reply: (call) => held.opened.then(() => takesTurns(1)(call)) },
  });
  onTestFinished(pool.stop);
  const submit = async (count: number, more = {}) => {
    const jobs = Array.from({ length: count }, (_, i) => ({ prompt: `row ${i}` }));
    return (await pool.post('/v1/batches', { jobs, ...more })).body.id;
  };
  return { pool, submit, release: held.open };
}

test('a worker uses exactly its slots, also when several BullMQ workers share them', async () => {
  const { pool, submit, release } = await startHeld(503);
  const path = `/v1/batches/${await submit(700)}`;
  await pool.standIn.waitForCalls(503);
  await until(async () => (await rowsInBullMq(pool)) >= 16);
  expect((await pool.get(path)).body.counts).toMatchObject({ running: 503, queued: 197 });
  release();
  expect((await pool.get(`${path}?wait=30`)).body.counts.completed).toBe(700);
});

test("idle slots do not fill a busy provider's line with rows, ahead of a single job", async () => {
  const { pool, submit, release } = await startHeld(400, { provider: { max_concurrent: 2 } });
  await submit(400);
  await pool.standIn.waitForCalls(2);
  await until(async () => (await rowsInBullMq(pool)) === 0);
  const path = `/v1/jobs/${(await pool.post('/v1/jobs', { prompt: 'single' })).body.id}`;
  await until(async () => (await pool.get(path)).body.detail?.includes('Waiting for its turn'));
  release();
  await pool.get(`${path}?wait=30`);
  const place = pool.standIn.calls.findIndex((call) => call.prompt === 'single');
  expect(place).toBeGreaterThan(1);
  expect(place).toBeLessThan(200);
});

test('each row gets what its own batch shares, with more batches than a worker remembers', async () => {
  const { pool, submit, release } = await startHeld(8);
  const ids = [];
  for (let i = 1; i <= 20; i++) ids.push(await submit(3, { defaults: { max_output_tokens: 100 + i } }));
  release();
  for (const id of ids) await pool.get(`/v1/batches/${id}?wait=30`);
  expect(pool.standIn.calls.map((call) => call.body.max_tokens).sort()).toEqual(
    ids.flatMap((_, i) => Array(3).fill(101 + i)),
  );
});

test('a worker with more slots than it may open files charges nothing for the calls that found no socket', async () => {
  const { pool, submit, release } = await startHeld(300, { workers: 0 });
  const worker = startProcess(
    'sh',
    ['-c', 'ulimit -n 256; exec "$@"', 'sh', process.execPath, STIPEND_COMMAND, 'worker'],
    {
      cwd: pool.api.cwd,
      env: { ...cleanEnv(), REDIS_URL: pool.redis.url, DATABASE_URL: pool.databaseUrl, STIPEND_CONCURRENCY: '300' },
    },
  );
  onTestFinished(() => worker.stop('SIGKILL'));
  const path = `/v1/batches/${await submit(260, { budget: { usd: 1000 } })}`;
  // The provider gets a record with its first failure.
  await until(() => pool.redis.client.exists(keys.record('provider:stand-in')));
  release();
  const { counts, spent } = (await pool.get(`${path}?wait=30`)).body;
  expect([counts.completed, spent.usd]).toEqual([260, pool.standIn.billUsd]);
});
