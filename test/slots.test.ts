import { expect, onTestFinished, test } from 'vitest';
import { gate } from './support/gate.js';
import { startPool, takesTurns } from './support/pool.js';
import { until } from './support/until.js';

async function startHeld(slots: number, provider = {}) {
  const held = gate();
  const pool = await startPool({
    env: { STIPEND_CONCURRENCY: String(slots) },
    provider,
    standIn: { reply: (call) => held.opened.then(() => takesTurns(1)(call)) },
  });
  onTestFinished(pool.stop);
  const submit = async (count: number, options = {}) => {
    const jobs = Array.from({ length: count }, (_, i) => ({ prompt: `row ${i}` }));
    return (await pool.post('/v1/batches', { jobs, ...options })).body.id;
  };
  return { pool, submit, release: held.open };
}

test('a worker uses exactly its slots, also when several BullMQ workers share them', async () => {
  const { pool, submit, release } = await startHeld(503);
  const path = `/v1/batches/${await submit(700)}`;
  await pool.standIn.waitForCalls(503);
  await until(async () => (await pool.redis.client.zcard('{stipend}:bull:jobs:prioritized')) >= 16);
  expect((await pool.get(path)).body.counts).toMatchObject({ running: 503, queued: 197 });
  release();
  expect((await pool.get(`${path}?wait=30`)).body.counts.completed).toBe(700);
});

test("idle slots do not fill a busy provider's line with rows, ahead of a single job", async () => {
  const { pool, submit, release } = await startHeld(400, { max_concurrent: 2 });
  await submit(400);
  await pool.standIn.waitForCalls(2);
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
