import { afterAll, expect, test } from 'vitest';
import { httpClient } from './support/http.js';
import { rows, startEndpoint, workOn } from './support/jobs.js';
import { startPool, takesTurns } from './support/pool.js';
import { until } from './support/until.js';

// Every turn costs $0.002, and every budget pays for 30 whole jobs of the 120 that are sent.
const [WORTH, ROWS, TURN_USD] = [30, 120, 0.002];
const tool = await startEndpoint();
const pool = await startPool({
  env: { STIPEND_API_KEY: 'admin-key' },
  provider: { input_margin_tokens: 500 },
  config: {
    keys: [{ name: 'team', key: 'team-key', budget: { usd: WORTH * 8 * TURN_USD, per: 'month' } }],
    agents: { expert: { tools: ['demo_lookup'] } },
    tools: { expert: { agent: 'expert' }, refund: { http: tool.url, approval: true } },
    defaults: { tools: ['demo_lookup'] },
  },
});
const { standIn } = pool;
const { read, answer, runBatch } = workOn(pool);
afterAll(() => Promise.all([pool.stop(), tool.close()]));

function expectMostlyFinished(batches: { counts: { completed: number } }[], turns: number) {
  const completed = batches.reduce((sum, { counts }) => sum + counts.completed, 0);
  expect(completed).toBeGreaterThanOrEqual(0.8 * WORTH);
  expect(standIn.billUsd).toBeLessThanOrEqual(WORTH * turns * TURN_USD + 1e-9);
}

test('a short budget buys finished jobs where each has three sub-agents', async () => {
  const toolCalls = [1, 2, 3].map(() => ({ name: 'expert', arguments: { task: 'task' } }));
  standIn.reset((call) => takesTurns(2, call.prompt !== 'task' && call.turn === 1 ? { toolCalls } : {})(call));
  const batch = await runBatch(ROWS, { defaults: { tools: ['expert'] }, budget: { usd: WORTH * 8 * TURN_USD } });
  expect(batch.status).toBe('paused');
  expectMostlyFinished([batch], 8);
});

test('and where each waits for an approval', async () => {
  standIn.reset((call) => takesTurns(5, call.turn === 2 ? { toolCalls: [{ name: 'refund' }] } : {})(call));
  const options = { defaults: { tools: ['demo_lookup', 'refund'] }, budget: { usd: WORTH * 5 * TURN_USD } };
  const { body: submitted } = await pool.post('/v1/batches', { jobs: rows(ROWS), ...options });
  // The approver comes only when nothing else moves.
  const batch = await until(async () => {
    const now = await read(submitted);
    if (now.counts.running > 0) return false;
    for (const job of (await pool.get(`/v1/jobs?batch_id=${now.id}&status=waiting&limit=100`)).body.data)
      await answer(job, { tool_call_id: job.pending_tool_calls[0].id, approve: true });
    return now.status === 'paused' && now.counts.waiting === 0 && now;
  });
  expectMostlyFinished([batch], 5);
});

test("and across four batches under one key's budget", async () => {
  standIn.reset(takesTurns(8));
  const team = workOn(httpClient(pool.url, 'team-key'));
  const batches = await Promise.all([1, 2, 3, 4].map(() => team.runBatch(ROWS / 4)));
  expect(batches.map(({ status }) => status)).toEqual(Array(4).fill('paused'));
  expectMostlyFinished(batches, 8);
});
