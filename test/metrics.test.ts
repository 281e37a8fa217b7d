import { afterAll, beforeAll, expect, test } from 'vitest';
import { httpClient } from './support/http.js';
import { MODEL, type Pool, startPool, takesTurns } from './support/pool.js';
import { scrape } from './support/scrape.js';
import { until } from './support/until.js';

const NIGHTLY = { authorization: 'Bearer nightly-key' };
let pool: Pool;

beforeAll(async () => {
  pool = await startPool({
    env: { STIPEND_API_KEY: 'admin-key' },
    config: {
      defaults: { tools: ['demo_lookup'] },
      keys: [
        { name: 'nightly', key: 'nightly-key', budget: { usd: 20, per: 'month' } },
        { name: 'prometheus', key: 'metrics-key', role: 'metrics' },
      ],
    },
  });
});
afterAll(() => pool.stop());

async function runBatch(jobs: object[], headers = {}) {
  const { body } = await pool.post('/v1/batches', { jobs }, headers);
  const batch = (await pool.get(`/v1/batches/${body.id}?wait=50`)).body;
  expect(batch.status).toBe('finished');
  return batch;
}

test('counters are there at zero before the first job, so that alerts see their first rise', async () => {
  const { sum } = await scrape(httpClient(pool.url, 'metrics-key'));
  for (const model of [MODEL, 'stand-in:other']) {
    expect(sum('hold_overruns_total', { model })).toBe(0);
    expect(sum('jobs_finished_total', { model, stop_reason: 'limit_turns' })).toBe(0);
  }
  expect(sum('workers')).toBe(1);
  expect((await pool.get('/metrics', NIGHTLY)).status).toBe(403);
});

test("the totals equal the batch's and the provider's bill, from any API process, and outlive the batch", async () => {
  pool.standIn.reset(takesTurns(3));
  const jobs = Array.from({ length: 10 }, (_, i) => ({ prompt: `Row ${i}`, max_turns: i < 4 ? 2 : 5 }));
  const batch = await runBatch(jobs, NIGHTLY);
  expect(batch.stop_reasons).toEqual({ end_turn: 6, limit_turns: 4 });
  const own = await scrape(pool);
  expect(own.sum('batches', { status: 'finished' })).toBe(1);
  expect(own.sum('model_call_seconds_count', { model: MODEL })).toBe(26);

  await pool.delete(`/v1/batches/${batch.id}`);
  const { sum } = await scrape(await pool.add('api'));
  expect(sum('jobs_finished_total', { model: MODEL, stop_reason: 'end_turn' })).toBe(6);
  expect(sum('jobs_finished_total', { model: MODEL, stop_reason: 'limit_turns' })).toBe(4);
  expect(sum('turns_total')).toBe(26);
  expect(sum('tokens_total', { type: 'input' })).toBe(batch.usage.input_tokens);
  expect(sum('tokens_total')).toBe(pool.standIn.billTokens);
  expect([sum('cost_usd_total'), batch.usage.cost_usd, pool.standIn.billUsd]).toEqual([0.052, 0.052, 0.052]);
  expect(sum('budget_usd', { scope: 'key', name: 'nightly' })).toBe(20);
  expect(sum('budget_spent_usd', { name: 'nightly' })).toBe(0.052);
  expect(sum('budget_spent_usd', { name: 'admin' })).toBe(0);
  expect(sum('batches')).toBe(0);
});

test('a reply without usage and a bill above the hold are counted, and the counters add up to the spend', async () => {
  pool.standIn.reset(({ prompt }) => (prompt === 'silent' ? { noUsage: true } : { inputTokens: 100_000 }));
  const silent = (await pool.post('/v1/jobs?wait=30', { prompt: 'silent', budget: { usd: 1 } })).body;
  await pool.post('/v1/jobs?wait=30', { prompt: 'dear', budget: { usd: 1 } });

  const { sum } = await scrape(pool);
  expect(silent.spent.usd).toBeGreaterThan(0);
  expect(sum('unconfirmed_usd_total')).toBe(silent.spent.usd);
  expect(sum('hold_overruns_total')).toBe(1);
  const spent = sum('cost_usd_total') + sum('unconfirmed_usd_total') - sum('corrected_usd_total');
  expect(sum('budget_spent_usd', { scope: 'pool' })).toBeCloseTo(spent, 9);
});

test('rows that are not yet in BullMQ count as queued, and as paused under a paused pool', async () => {
  const gate = new EventTarget();
  const opened = new Promise((resolve) => gate.addEventListener('open', resolve));
  pool.standIn.reset(() => opened.then(() => ({})));
  const jobs = Array.from({ length: 3000 }, () => ({ prompt: 'Wait.' }));
  const { id } = (await pool.post('/v1/batches', { jobs })).body;
  await pool.standIn.waitForCalls(100);

  const busy = await scrape(pool);
  expect(['running', 'queued'].map((state) => busy.sum('queue_jobs', { state }))).toEqual([100, 2900]);
  expect(busy.sum('batches', { status: 'running' })).toBe(1);

  await pool.post('/v1/pool/pause');
  const paused = await scrape(pool);
  expect(['queued', 'paused'].map((state) => paused.sum('queue_jobs', { state }))).toEqual([0, 2900]);
  expect([paused.sum('pool_paused'), paused.sum('batches', { status: 'paused' })]).toEqual([1, 1]);

  await pool.post(`/v1/batches/${id}/cancel`);
  gate.dispatchEvent(new Event('open'));
  await pool.post('/v1/pool/continue');
  await until(async () => (await scrape(pool)).sum('queue_jobs') === 0);
});

test('a thousand made-up model and tool names add no series', async () => {
  pool.standIn.reset(({ prompt }) => ({ toolCalls: [{ name: `tool_${prompt}`, arguments: {} }] }));
  const madeUp = (i: number) => ({ prompt: String(i), model: `stand-in:model-${i}`, max_turns: 1 });
  await runBatch([madeUp(0)]);
  const before = await scrape(pool);

  await runBatch(Array.from({ length: 1000 }, (_, i) => madeUp(i + 1)));
  const after = await scrape(pool);
  expect(after.sum('turns_total', { model: 'stand-in:other' })).toBe(1001);
  expect(after.series).toEqual(before.series);
});

test("a provider's state follows its breaker", async () => {
  const states = async () => {
    const { sum } = await scrape(pool);
    return ['ok', 'limited', 'down'].map((state) => sum('provider_state', { provider: 'stand-in', state }));
  };
  pool.standIn.reset(() => (pool.standIn.callCount === 1 ? { status: 429, headers: { 'retry-after': '600' } } : {}));
  await pool.post('/v1/jobs', { prompt: 'Hi' });
  await expect.poll(states, { timeout: 30_000 }).toEqual([0, 1, 0]);
  await pool.post('/v1/pool/continue');
  expect(await states()).toEqual([1, 0, 0]);
  const { sum } = await scrape(pool);
  expect([sum('tool_state', { tool: 'demo_lookup', state: 'ok' }), sum('rows_held_up')]).toEqual([1, 0]);
});
