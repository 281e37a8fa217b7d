import OpenAI from 'openai';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { chatBody, never, openAiClient, refusalOf, startKeyedPool, WEATHER } from './support/openai-client.js';
import { type Pool, takesTurns } from './support/pool.js';
import { until } from './support/until.js';

let pool: Pool;
let client: OpenAI;

beforeAll(async () => {
  pool = await startKeyedPool();
  client = openAiClient(pool, 'main');
});
afterAll(() => pool.stop());
beforeEach(() => pool.standIn.reset(takesTurns(1)));

const ask = (more = {}, by = client, options = {}) => by.chat.completions.create(chatBody('Hi', more), options);

describe('chat.completions.create', () => {
  test('covers the whole loop, with summed usage', async () => {
    pool.standIn.reset(takesTurns(3));
    expect(await ask({ tools: ['demo_lookup'], store: false })).toMatchObject({
      object: 'chat.completion',
      choices: [{ finish_reason: 'stop', message: { role: 'assistant', content: 'Answer to Hi' } }],
      usage: { prompt_tokens: 1500, completion_tokens: 300, total_tokens: 1800 },
      stipend: { job_id: expect.stringMatching(/^job_/), stop_reason: 'end_turn', cost_usd: 0.006 },
    });
  });

  test('a stop at max_turns is "length", and shows no configured tool call', async () => {
    const toolCalls = Array.from({ length: 20 }, (_, i) => ({ name: 'demo_lookup', arguments: { query: `${i}` } }));
    pool.standIn.reset(() => ({ text: 'Looking.', toolCalls }));
    const completion = await ask({ tools: ['demo_lookup'], max_turns: 2 });
    expect(completion).toMatchObject({
      choices: [{ finish_reason: 'length' }],
      stipend: { stop_reason: 'limit_turns' },
    });
    expect(completion.choices[0]?.message).toEqual({ role: 'assistant', content: 'Looking.', refusal: null });
    expect(pool.standIn.callCount).toBe(2);
  });

  test("a job's fields shape the job, and never reach the provider", async () => {
    await ask({ instructions: 'Be brief.', wrap_up: true, custom_id: 'a', params: { seed: 1 }, top_p: 1 });
    expect(pool.standIn.calls[0]?.body).toEqual({
      model: 'priced',
      messages: [{ role: 'system', content: 'Be brief.' }, ...chatBody('Hi').messages],
      seed: 1,
      top_p: 1,
    });
  });

  test("returns a model's refusal", async () => {
    pool.standIn.reset(() => ({ refusal: 'No.' }));
    expect((await ask()).choices).toMatchObject([{ finish_reason: 'stop', message: { refusal: 'No.' } }]);
  });

  test("returns calls to the body's functions, and takes their results in the next request", async () => {
    const toolCalls = [{ name: 'demo_lookup', arguments: { query: 'x' } }, { name: 'weather' }];
    pool.standIn.reset((call) => (call.turn === 1 ? { toolCalls } : { text: call.toolResults.join() }));
    const tools = [WEATHER, 'demo_lookup'];
    const [choice] = (await ask({ tools })).choices;
    expect(choice).toMatchObject({
      finish_reason: 'tool_calls',
      message: { tool_calls: [{ function: { name: 'weather' } }] },
    });

    const result = { role: 'tool', tool_call_id: choice?.message.tool_calls?.[0]?.id, content: 'Sunny' };
    const next = await ask({ tools, messages: [...chatBody('Hi').messages, choice?.message, result] });
    expect(next.choices[0]?.message.content).toBe('Sunny');
  });

  test.each([
    [{ stream: true }, 'stream', '/events'],
    [{ max_turns: 0 }, 'max_turns', 'max_turns'],
    [{ max_tokens: 0 }, 'max_tokens', 'positive integer'],
    [{ tools: ['refund'] }, 'tools', 'approval'],
    [{ agent: 'clerk' }, 'tools', 'refund'],
    [{ tools: ['ask_clerk'] }, 'tools', 'ask_clerk'],
  ])('refuses %j', async (more, param, words) => {
    const error = await refusalOf(ask(more));
    expect(error).toMatchObject({ status: 400, type: 'invalid_request_error', param });
    expect(error.message).toContain(words);
  });

  test.each([
    [400, 'context_length_exceeded', 400],
    [401, 'invalid_api_key', 502],
  ])("a provider's %i %s is a %i that the client does not retry", async (status, code, shown) => {
    pool.standIn.reset(() => ({ status, error: { message: 'It went wrong.', code } }));
    expect(await refusalOf(ask())).toMatchObject({ status: shown, code });
    expect(pool.standIn.callCount).toBe(1);
  });

  test('a disconnect cancels the job', async () => {
    pool.standIn.reset(never);
    const leave = new AbortController();
    const left = refusalOf(ask({}, client, { signal: leave.signal }));
    await pool.standIn.waitForCalls(1);
    leave.abort();
    await left;
    await until(async () => (await pool.get('/v1/jobs?limit=1')).body.data[0].status === 'cancelled');
  });

  test('a job that would pause is cancelled', async () => {
    expect(await refusalOf(ask({}, openAiClient(pool, 'poor')))).toMatchObject({
      status: 429,
      code: 'budget_exhausted',
    });
    await pool.post('/v1/pool/pause', {});
    const error = await refusalOf(ask());
    await pool.post('/v1/pool/continue', {});
    expect(error).toMatchObject({ status: 503, code: 'pool_paused' });
    const jobs = (await pool.get('/v1/jobs?limit=2')).body.data;
    expect(jobs).toMatchObject([
      { key: 'main', status: 'cancelled' },
      { key: 'poor', status: 'cancelled' },
    ]);
    expect(pool.standIn.callCount).toBe(0);
  });
});

test("a wrong key and an unknown route get errors in OpenAI's shape", async () => {
  const error = await refusalOf(openAiClient(pool, 'nobody').batches.list());
  expect(error).toBeInstanceOf(OpenAI.AuthenticationError);
  expect(error.error).toEqual({
    message: expect.any(String),
    type: 'invalid_request_error',
    param: null,
    code: 'unauthorized',
  });
  expect(await refusalOf(client.models.list())).toMatchObject({ status: 404, type: 'invalid_request_error' });
});
