import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { callsOnce, never, startEndpoint, workOn } from './support/jobs.js';
import { takesTurns } from './support/pool.js';
import { startStandIn } from './support/stand-in.js';
import { startStipend } from './support/stipend.js';

const standIn = await startStandIn();
const tool = await startEndpoint();
const PRICE = { input_usd_per_mtok: 2, output_usd_per_mtok: 10 };
const providers = {
  chat: { base_url: standIn.url, input_margin_tokens: 2048, timeout_seconds: 30 },
  responses: { base_url: standIn.url, input_margin_tokens: 2048, api: 'responses' },
  hasty: { base_url: standIn.url, input_margin_tokens: 2048, timeout_seconds: 1 },
  bare_chat: { base_url: standIn.url, input_margin_tokens: 0 },
  bare_responses: { base_url: standIn.url, api: 'responses', input_margin_tokens: 0 },
};
const stipend = await startStipend({
  env: { OPENAI_API_KEY: 'sk-for-the-stand-in', OPENAI_BASE_URL: standIn.url },
  config: {
    providers: { ...providers, xai: { base_url: standIn.url }, openrouter: { base_url: standIn.url } },
    models: {
      ...Object.fromEntries(Object.keys(providers).map((name) => [`${name}:m`, PRICE])),
      'chat:small': { ...PRICE, max_output_tokens: 300 },
      'chat:greedy': PRICE,
      'chat:with-fees': PRICE,
    },
    tools: { fetch: { http: tool.url, description: 'Holt eine Seite. 获取页面。' } },
    defaults: { model: 'chat:m', tools: ['demo_lookup'] },
  },
});
const { run, start, resume, cancel, when, messages } = workOn(stipend);
afterEach(() => expect(standIn.rejections).toEqual([]));
afterAll(() => Promise.all([stipend.stop(), standIn.close(), tool.close()]));

const caps = () => standIn.calls.map((call) => call.cap);
const fetchesForEver = () => ({ toolCalls: [{ name: 'fetch' }] });

describe.each(['chat:m', 'responses:m'])('on %s', (model) => {
  test.each([0.02, 0.11, 0.37, 1])('50 KB tool results never take the bill past $%d', async (usd) => {
    tool.reset(() => 'word '.repeat(10_000));
    standIn.reset(fetchesForEver);
    const job = await run({ model, tools: ['fetch'], budget: { usd } });
    expect(job).toMatchObject({ status: 'stopped', stop_reason: 'limit_budget', spent: { usd: standIn.billUsd } });
    expect(standIn.billUsd).toBeGreaterThan(0);
    expect(standIn.billUsd).toBeLessThanOrEqual(usd);
  });

  test('a cent buys three turns on a 1 KB prompt', async () => {
    standIn.reset(takesTurns(3, { inputTokens: undefined, outputTokens: 30 }));
    const job = await run({ model, prompt: 'x'.repeat(1024), budget: { usd: 0.01 } });
    expect(job).toMatchObject({ stop_reason: 'end_turn', usage: { turns: 3, cost_usd: standIn.billUsd } });
  });

  test('a budget in tokens holds against a model that fills every cap', async () => {
    standIn.reset((call) => ({
      ...takesTurns(99)(call),
      inputTokens: undefined,
      outputTokens: Math.min(call.cap, 3000),
    }));
    const job = await run({ model, budget: { tokens: 10_000 } });
    expect(job).toMatchObject({ stop_reason: 'limit_budget', spent: { tokens: standIn.billTokens } });
    expect(job.detail).toContain('budget of 10000 tokens');
    expect(standIn.billTokens).toBeGreaterThan(8000);
    expect(standIn.billTokens).toBeLessThanOrEqual(10_000);
  });

  test('with no margin, the input bound covers one token for each byte that is sent', async () => {
    const text = '日本語 "quoted" \\ 😀\n'.repeat(40);
    const schema = { type: 'object', description: text };
    const ask = { type: 'function', function: { name: 'ask', description: text } };
    const calls = [1, 2, 3].map(() => ({ name: 'fetch', arguments: { text } }));
    tool.reset(() => text);
    // A reply without usage is charged its hold, which shows the bound.
    for (const turn of [1, 2, 3]) {
      standIn.reset((call) => ({
        toolCalls: calls,
        inputTokens: call.bytes,
        outputTokens: 1,
        noUsage: call.turn === turn,
      }));
      const job = await run({
        model: `bare_${model}`,
        prompt: text,
        instructions: text,
        tools: ['fetch', ask],
        output_schema: schema,
        max_output_tokens: 16,
        max_turns: turn,
      });
      const bound = job.spent.tokens - job.usage.total_tokens - 16;
      expect(bound).toBeGreaterThanOrEqual(standIn.calls.at(-1).bytes);
      expect(bound).toBeLessThan(standIn.calls.at(-1).bytes * 1.4);
    }
  });
});

describe('the output cap', () => {
  test.each([
    [{}, null],
    [{ max_output_tokens: 5 }, 5],
    [{ budget: { usd: 1 }, model: 'chat:small' }, 300],
    [{ budget: { usd: 1 }, max_output_tokens: 5 }, 5],
  ])('of %j is %s', async (fields, cap) => {
    standIn.reset(() => ({}));
    await run(fields);
    expect(caps()).toEqual([cap]);
  });

  test('is never lowered below 16: the job stops, and says what it would have needed', async () => {
    standIn.reset();
    const job = await run({ budget: { usd: 0.001 } });
    expect(job).toMatchObject({ stop_reason: 'limit_budget', spent: { usd: 0 }, usage: { turns: 0 } });
    expect(job.detail).toMatch(/^The job's budget of \$0\.001 .* may take \$0\.00\d+: \$0\.00 spent/);
    expect(standIn.callCount).toBe(0);
  });

  test('a reply cut by a lowered cap is paid for, is no turn, and is asked again with more money', async () => {
    standIn.reset(() => ({ text: 'A long answer.', outputTokens: 2000 }));
    const job = await run({ budget: { usd: 0.015 }, max_output_tokens: 8000 });
    expect(caps()).toEqual([expect.toSatisfy((cap) => cap > 16 && cap < 2000)]);
    expect(job).toMatchObject({
      stop_reason: 'limit_budget',
      output: null,
      usage: { turns: 0, cost_usd: standIn.billUsd },
    });
    expect(await messages(job)).toHaveLength(1);

    expect((await stipend.post(`/v1/jobs/${job.id}/continue`, { budget: { usd: 0.001 } })).status).toBe(409);
    expect((await resume(job, { budget: { usd: 0.02 } })).stop_reason).toBe('limit_budget');
    expect(standIn.callCount).toBe(1);
    expect(await resume(job, { budget: { usd: 0.1 } })).toMatchObject({
      output: 'A long answer.',
      usage: { turns: 1, cost_usd: standIn.billUsd },
    });
  });

  test('a cut reply is asked again at once when twice its cap fits', async () => {
    standIn.reset(() => ({ outputTokens: 700 }));
    const job = await run({ prompt: 'x'.repeat(40_000), tools: [], budget: { usd: 0.088 } });
    expect(job).toMatchObject({ stop_reason: 'end_turn', usage: { turns: 1, cost_usd: standIn.billUsd } });
    expect(caps()).toHaveLength(2);
    expect(caps()[1]).toBeGreaterThanOrEqual(2 * caps()[0]);
  });

  test('a reply cut by the full cap stops the job, and its half-written call is not made', async () => {
    tool.reset();
    standIn.reset(() => ({ toolCalls: [{ name: 'fetch', arguments: { page: 'a long name' } }], outputTokens: 100 }));
    const job = await run({ tools: ['fetch'], max_output_tokens: 50, budget: { usd: 1 } });
    expect(job).toMatchObject({ status: 'stopped', stop_reason: 'max_tokens' });
    standIn.reset(() => ({ outputTokens: 100 }));
    expect((await resume(job, { max_output_tokens: 200 })).stop_reason).toBe('end_turn');
    expect(tool.requests).toEqual([]);
  });
});

test('the exact count is asked for only when the bound is in the way', async () => {
  const fields = { prompt: 'x'.repeat(40_000), max_output_tokens: 100, budget: { usd: 0.03 } };
  standIn.reset(() => ({}));
  expect((await run(fields)).stop_reason).toBe('limit_budget');
  expect((await run({ ...fields, model: 'responses:m', budget: { usd: 1 } })).stop_reason).toBe('end_turn');
  expect(standIn.countRequests).toBe(0);
  expect((await run({ ...fields, model: 'responses:m' })).stop_reason).toBe('end_turn');
  expect(standIn.countRequests).toBe(1);
  expect(caps()).toEqual([100, 100]);
});

describe('a call that brings no usage', () => {
  const fields = { max_output_tokens: 1000, budget: { usd: 1 } };
  const firstThenFine = (first) => standIn.reset(() => (standIn.callCount === 1 ? first : {}));
  const zeros = { choices: [{ message: { content: 'Hi.' } }], usage: { prompt_tokens: 0, completion_tokens: 0 } };

  test.each([
    ...[502, 504, 524].map((status) => [`a ${status}`, { status, billed: true }]),
    ['a connection cut before the reply', { cut: 'before' }],
    ['a connection cut halfway', { cut: 'midway' }],
    ['a page in place of a reply', { raw: '<html>' }],
    ['absent usage', { noUsage: true }],
    ['all-zero usage', { raw: zeros }],
    ['a time-out', never, 'hasty:m'],
  ])('is charged its hold after %s', async (_name, first, model = 'chat:m') => {
    firstThenFine(first);
    const job = await run({ ...fields, model });
    expect(job).toMatchObject({ stop_reason: 'end_turn', usage: { turns: 1, unconfirmed_calls: 1 } });
    const inputBound = job.spent.tokens - job.usage.total_tokens - 1000;
    expect(inputBound).toBeGreaterThan(2048);
    expect(job.spent.usd - job.usage.cost_usd).toBeCloseTo(inputBound * 2e-6 + 0.01, 9);
    expect(job.spent.usd).toBeGreaterThan(standIn.billUsd);
  });

  test('is charged its hold when it is cancelled, and then times out', async () => {
    standIn.reset(() => never);
    const job = await start({ ...fields, model: 'hasty:m' });
    await standIn.waitForCalls(1);
    await cancel(job);
    const settled = await when(job, ({ held }) => held.usd === 0);
    expect(settled).toMatchObject({ status: 'cancelled', usage: { unconfirmed_calls: 1, cost_usd: 0 } });
    expect(settled.spent.unconfirmed_usd).toBeGreaterThan(0.01);
    expect(settled.spent.usd).toBe(settled.spent.unconfirmed_usd);
  });

  test.each([400, 429, 500, 503])('costs nothing after a %i', async (status) => {
    firstThenFine({ status });
    expect(await run(fields)).toMatchObject({ spent: { usd: standIn.billUsd }, usage: { unconfirmed_calls: 0 } });
  });

  test('stops the job once such charges leave too little, and detail says how much they were', async () => {
    standIn.reset(() => ({ status: 502, billed: true }));
    const job = await run({ max_output_tokens: 1000, budget: { usd: 0.032 } });
    expect(job).toMatchObject({ stop_reason: 'limit_budget', usage: { unconfirmed_calls: 2 } });
    expect(job.detail).toContain(`$${job.spent.usd} spent, $${job.spent.usd} of that unconfirmed`);
  });
});

describe('prices', () => {
  test("a provider's own cost is booked when it is the higher", async () => {
    const usage = { prompt_tokens: 500, completion_tokens: 100 };
    for (const [cost, cost_usd] of [
      [0.007, 0.007],
      [0.001, 0.002],
    ]) {
      standIn.reset(() => ({ raw: { choices: [{ message: { content: 'Hi.' } }], usage: { ...usage, cost } } }));
      expect((await run({ model: 'chat:with-fees', budget: { usd: 1 } })).usage.cost_usd).toBe(cost_usd);
    }
  });

  test("xAI's reasoning stays inside the budget", async () => {
    standIn.reset(() => ({ outputTokens: 50_000, ignoreCap: true }));
    const model = 'xai:grok-3-mini';
    expect(await run({ model, budget: { usd: 0.02 } })).toMatchObject({
      stop_reason: 'limit_budget',
      spent: { usd: 0 },
    });
    expect((await run({ model, budget: { usd: 0.08 } })).stop_reason).toBe('end_turn');
  });

  test('OpenRouter is told the rates that were held, so that it picks no dearer host', async () => {
    standIn.reset(() => ({}));
    await run({ model: 'openrouter:openai/gpt-4o', budget: { usd: 1 } });
    await run({ model: 'openrouter:openai/gpt-4o' });
    expect(standIn.calls.map(({ body }) => body.provider)).toEqual([
      { max_price: { prompt: 2.5, completion: 10 } },
      undefined,
    ]);
  });

  test('encrypted reasoning is not asked of the models that refuse the request for it', async () => {
    standIn.reset(() => ({}));
    for (const name of ['gpt-4.1-mini', 'ft:gpt-4o:acme', 'gpt-5']) await run({ model: `responses:${name}` });
    expect(standIn.calls.map(({ body }) => body.include)).toEqual([
      undefined,
      undefined,
      ['reasoning.encrypted_content'],
    ]);
  });

  const pdf = { type: 'image_url', image_url: { url: 'data:application/pdf;base64,AAAA' } };
  test.each([
    ['model', { model: 'openai:gpt-4o-search-preview' }],
    ['model', { model: 'openrouter:perplexity/sonar' }],
    ['messages', { messages: [{ role: 'user', content: [pdf] }], prompt: undefined }],
  ])('a budget refuses the %s of %j, which no hold could bound', async (param, fields) => {
    const { body } = await stipend.post('/v1/jobs', { prompt: 'Go.', ...fields, budget: { usd: 1 } });
    expect(body.error).toMatchObject({ param });
  });

  test('flex is booked at its own price, and a dearer tier is refused under a budget', async () => {
    standIn.reset(takesTurns(1));
    const at = (service_tier) => ({
      prompt: 'Go.',
      model: 'openai:gpt-5',
      params: { service_tier },
      budget: { usd: 1 },
    });
    const standard = (await run(at('default'))).usage.cost_usd;
    expect(standard).toBeGreaterThan(0);
    expect((await run(at('flex'))).usage.cost_usd).toBe(standard / 2);
    expect((await stipend.post('/v1/jobs', at('priority'))).body.error.param).toBe('params.service_tier');
  });

  test("params at OpenAI's defaults are taken under a budget", async () => {
    standIn.reset(() => ({}));
    const params = { service_tier: 'auto', modalities: ['text'] };
    expect((await run({ params, budget: { usd: 1 } })).stop_reason).toBe('end_turn');
  });

  test('an unknown price is null, takes a budget in tokens, and refuses one in dollars', async () => {
    standIn.reset(callsOnce({ name: 'demo_lookup', arguments: { query: 'a' } }));
    expect(await run({ model: 'chat:unheard-of', budget: { tokens: 50_000 } })).toMatchObject({
      stop_reason: 'end_turn',
      usage: { cost_usd: null },
      spent: { usd: null, tokens: standIn.billTokens },
    });
    const refused = await stipend.post('/v1/jobs', { prompt: 'Go.', model: 'chat:unheard-of', budget: { usd: 1 } });
    expect(refused).toMatchObject({
      status: 400,
      body: { error: { message: expect.stringContaining('input_usd_per_mtok') } },
    });
  });

  test('a bill above the hold is booked in full, and later holds allow for it until the pool is continued', async () => {
    const fields = { model: 'chat:greedy', max_output_tokens: 100, budget: { usd: 0.02 } };
    standIn.reset(() => ({ inputTokens: 20_000 }));
    expect((await run(fields)).spent.usd).toBe(standIn.billUsd);
    expect((await run(fields)).stop_reason).toBe('limit_budget');
    expect(standIn.callCount).toBe(1);
    expect(stipend.output()).toContain('billed above its hold');

    standIn.reset(() => ({}));
    await stipend.post('/v1/pool/continue');
    expect((await run(fields)).stop_reason).toBe('end_turn');
  });
});
