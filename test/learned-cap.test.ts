import { afterAll, expect, test } from 'vitest';
import { workOn } from './support/jobs.js';
import { startPool, takesTurns } from './support/pool.js';

// What is learned stays with an agent, so each test has its own.
const AGENTS = ['terse', 'thinker', 'newcomer', 'batched', 'refused', 'beyond', 'hopeless', 'clipped', 'limited'];
const pool = await startPool({
  env: { STIPEND_CONCURRENCY: '4' },
  config: {
    agents: Object.fromEntries(AGENTS.map((name) => [name, {}])),
    models: { 'stand-in:small': { input_usd_per_mtok: 2, output_usd_per_mtok: 10, max_output_tokens: 3000 } },
    defaults: { tools: ['demo_lookup'] },
  },
});
const { standIn } = pool;
const { run, runBatch, messages } = workOn(pool);
afterAll(() => pool.stop());

const budget = { usd: 100 };
const caps = () => standIn.calls.map((call) => call.cap);
const writes = (outputTokens: number, turns = 1) => takesTurns(turns, { outputTokens });
const TOO_HIGH = 'max_tokens is too large. This model supports at most 3000 completion tokens.';
const takesAtMost3000 = (outputTokens: number) => (call) =>
  call.cap > 3000 ? { status: 400, error: { message: TOO_HIGH } } : writes(outputTokens)(call);

test('short replies bring the cap down from 1,024, but not below 256', async () => {
  standIn.reset(writes(20, 30));
  await run({ agent: 'terse', budget });
  expect([caps()[0], caps().at(-1)]).toEqual([1024, 256]);
});

test('a reply that it cuts is paid for, is no turn, and later calls of that agent start higher', async () => {
  standIn.reset(writes(20_000, 2));
  const job = await run({ agent: 'thinker', budget, max_turns: 2 });
  expect(job).toMatchObject({ status: 'completed', usage: { turns: 2, cost_usd: standIn.billUsd } });
  expect(caps().slice(0, 3)).toEqual([1024, 16_384, 65_536]);
  expect(standIn.callCount).toBe(4);
  expect(await messages(job)).toHaveLength(4);

  standIn.reset(writes(20_000));
  expect((await run({ agent: 'thinker', budget })).status).toBe('completed');
  expect(standIn.callCount).toBe(1);
  await run({ agent: 'newcomer', budget });
  expect(caps()[1]).toBe(1024);
});

test("a reasoning model's batch completes, and only its first rows are cut", async () => {
  standIn.reset(writes(12_000, 2));
  const batch = await runBatch(40, { defaults: { agent: 'batched' }, budget });
  expect(batch).toMatchObject({ counts: { completed: 40 }, spent: { usd: standIn.billUsd } });
  expect(standIn.callCount).toBeLessThanOrEqual(2 * 40 + 4);
});

test('a cap that the model refuses comes down to the maximum that it names, at no cost', async () => {
  standIn.reset(takesAtMost3000(2900));
  const job = await run({ agent: 'refused', budget });
  expect(job).toMatchObject({ status: 'completed', spent: { usd: standIn.billUsd } });
  expect(caps()).toEqual([1024, 16_384, 8192, 4096, 3000]);
  expect((await run({ budget, max_output_tokens: 4000 })).error.message).toContain(TOO_HIGH);

  standIn.reset(takesAtMost3000(5000));
  expect((await run({ agent: 'beyond', budget })).stop_reason).toBe('max_tokens');
});

test('a model that refuses every cap fails the job with its words', async () => {
  standIn.reset(() => ({ status: 400, error: { message: TOO_HIGH } }));
  expect((await run({ agent: 'hopeless', budget })).error.message).toContain(TOO_HIGH);
  expect(caps().at(-1)).toBe(256);
});

test('a model that keeps to its own maximum without a word is not asked again and again', async () => {
  const raw = {
    choices: [{ message: { content: 'It began' }, finish_reason: 'length' }],
    usage: { prompt_tokens: 500, completion_tokens: 4096 },
  };
  standIn.reset((call) => (call.cap > 4096 ? { raw } : writes(9000)(call)));
  expect((await run({ agent: 'clipped', budget })).stop_reason).toBe('max_tokens');
  expect(caps()).toEqual([1024, 16_384]);
});

test("a model's configured max_output_tokens is sent as it is, and stops a job that reaches it", async () => {
  standIn.reset(writes(5000));
  expect((await run({ agent: 'limited', model: 'stand-in:small', budget })).stop_reason).toBe('max_tokens');
  expect(caps()).toEqual([3000]);
});

test('it can grow, so a dry run takes only a cap that was set for a bound', async () => {
  const worstCase = async (row: object) =>
    (await pool.post('/v1/batches?dry_run=true', { jobs: [{ prompt: 'Go.', tools: [], ...row }], budget })).body
      .worst_case_usd;
  expect(await worstCase({})).toBe(budget.usd);
  expect(await worstCase({ model: 'stand-in:small' })).toBeLessThan(0.04);
});
