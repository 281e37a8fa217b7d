import { afterAll, expect, test } from 'vitest';
import { httpClient } from './support/http.js';
import { rows, startEndpoint, workOn } from './support/jobs.js';
import { startPool, takesTurns } from './support/pool.js';
import { until } from './support/until.js';

const tool = await startEndpoint();
const pool = await startPool({
  env: { STIPEND_API_KEY: 'admin-key', STIPEND_CONCURRENCY: '20' },
  config: {
    budget: { usd: 100, per: 'month' },
    keys: [
      { name: 'big', key: 'big-key' },
      { name: 'small', key: 'small-key' },
      { name: 'asking', key: 'asking-key', budget: { usd: 0.5, per: 'month' } },
    ],
    tools: { refund: { http: tool.url, approval: true } },
  },
});
const { standIn } = pool;
const [big, small, asking] = ['big-key', 'small-key', 'asking-key'].map((key) => httpClient(pool.url, key));
afterAll(() => Promise.all([pool.stop(), tool.close()]));

test('a key with one batch gets about half of the calls beside a key with ten', async () => {
  standIn.reset(takesTurns(1, { delayMs: 50 }));
  await pool.post('/v1/pool/pause');
  const batches = [];
  for (let i = 0; i < 10; i++) batches.push((await big.post('/v1/batches', { jobs: rows(200) })).body);
  batches.push((await small.post('/v1/batches', { jobs: Array(1000).fill({ prompt: 'small' }) })).body);
  await pool.post('/v1/pool/continue');
  await standIn.waitForCalls(400);
  await Promise.all(batches.map(({ id }) => pool.post(`/v1/batches/${id}/cancel`)));

  const share = standIn.calls.slice(100, 400).filter(({ prompt }) => prompt === 'small').length / 300;
  expect(share).toBeGreaterThan(0.4);
  expect(share).toBeLessThan(0.6);
});

test('single jobs do not wait for answers to others, whose reservations fill the budget', async () => {
  standIn.reset((call) => takesTurns(1, call.prompt === 'ask' ? { toolCalls: [{ name: 'refund' }] } : {})(call));
  for (let i = 0; i < 10; i++) await asking.post('/v1/jobs', { prompt: 'ask', tools: ['refund'] });
  await until(async () => (await asking.get('/v1/jobs?status=waiting')).body.data.length === 10);
  expect((await workOn(asking).run({ prompt: 'Hello' })).status).toBe('completed');
});
