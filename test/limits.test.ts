import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { workOn } from './support/jobs.js';
import { startPool, takesTurns } from './support/pool.js';

const pool = await startPool({
  standIn: { record: false },
  config: {
    defaults: { tools: ['demo_lookup'], limits: { turns: 4 } },
    ceilings: { turns: 1000, tool_calls: 5000 },
    agents: { brief: { limits: { turns: 2 } } },
  },
});
const { standIn } = pool;
const { run, resume, messages, answer, atRest, runBatch } = workOn(pool);
afterEach(() => expect(standIn.rejections).toEqual([]));
afterAll(() => pool.stop());

const endless = (more = {}) => takesTurns(Number.POSITIVE_INFINITY, more);
const lookup = (query) => ({ name: 'demo_lookup', arguments: { query } });

describe('a limit trips before a turn, at used >= limit', () => {
  test.each([
    [{ output_tokens: 100 }, 60, 'limit_output_tokens', 2, 'Used 120 of 100 output tokens.'],
    [{ output_tokens: 100 }, 100, 'limit_output_tokens', 1, 'Used 100 of 100 output tokens.'],
    [{ total_tokens: 1201 }, 100, 'limit_total_tokens', 3, 'Used 1800 of 1201 total tokens.'],
    [{ total_tokens: 1 }, 100, 'limit_total_tokens', 1, 'Used 600 of 1 total tokens.'],
    [{ tool_calls: 2 }, 100, 'limit_tool_calls', 2, 'Used 2 of 2 tool calls.'],
    [{ output_tokens: 200, total_tokens: 1200, turns: 2 }, 100, 'limit_turns', 2, 'Used 2 of 2 turns.'],
    [{ tool_calls: 1, output_tokens: 1, total_tokens: 1 }, 100, 'limit_total_tokens', 1, 'Used 600 of 1 total tokens.'],
    [{ tool_calls: 1, output_tokens: 1 }, 100, 'limit_output_tokens', 1, 'Used 100 of 1 output tokens.'],
  ])('%j at %i tokens a turn gives %s after %i', async (limits, outputTokens, stop_reason, turns, detail) => {
    standIn.reset(endless({ outputTokens }));
    expect(await run({ limits })).toMatchObject({
      status: 'stopped',
      stop_reason,
      detail,
      error: null,
      usage: { turns, output_tokens: turns * outputTokens },
    });
    expect(standIn.callCount).toBe(turns);
  });

  test('the tools of the last turn all run, even past tool_calls', async () => {
    standIn.reset(endless({ toolCalls: ['a', 'b', 'c'].map(lookup) }));
    const job = await run({ limits: { turns: 1, tool_calls: 1 } });
    expect(job).toMatchObject({ stop_reason: 'limit_turns', usage: { turns: 1, tool_calls: 3, tool_errors: 0 } });
    const results = (await messages(job)).slice(2);
    expect(results.map((message) => JSON.parse(message.content).query)).toEqual(['a', 'b', 'c']);
    expect(standIn.callCount).toBe(1);
  });

  test('an answer that crosses a limit is still an answer', async () => {
    standIn.reset(takesTurns(1, { outputTokens: 600 }));
    expect(await run({ limits: { output_tokens: 500, turns: 1 } })).toMatchObject({
      status: 'completed',
      stop_reason: 'end_turn',
      output: 'Answer to Go.',
    });
  });

  test('an answer that fails output_schema is not final', async () => {
    standIn.reset(takesTurns(1));
    expect((await run({ max_turns: 2, output_schema: { type: 'object' } })).stop_reason).toBe('limit_turns');
    expect(standIn.callCount).toBe(2);
  });

  test('repeats counts turns with the same calls and results, whatever their order', async () => {
    const turns = ['ab', 'ab', 'c', 'ab', 'ba', 'ab', 'ab'];
    standIn.reset((call) => ({ toolCalls: [...turns[call.turn - 1]].map(lookup) }));
    expect(await run({ limits: { repeats: 3 } })).toMatchObject({ stop_reason: 'limit_repeats', usage: { turns: 6 } });
  });

  test('seconds counts the time spent running, and not the time spent waiting', async () => {
    const tools = ['demo_lookup', { type: 'function', function: { name: 'ask' } }];
    standIn.reset((call) =>
      call.turn === 1 ? { toolCalls: [{ name: 'ask', id: 'q' }] } : endless({ delayMs: 2000 })(call),
    );
    const job = await run({ tools, limits: { seconds: 2 } });
    await sleep(2000);
    await answer(job, { tool_call_id: 'q', content: 'yes' });
    expect(await atRest(job)).toMatchObject({ stop_reason: 'limit_seconds', usage: { turns: 2 } });
  });

  test('a reply without usage still counts against token limits', async () => {
    standIn.reset(endless({ noUsage: true }));
    expect((await run({ limits: { total_tokens: 50 } })).stop_reason).toBe('limit_total_tokens');
  });

  test('1,000 turns run', { timeout: 180_000 }, async () => {
    standIn.reset(endless({ toolCalls: [{ name: 'demo_calculate', arguments: { expression: '1' } }] }));
    const { body: job } = await pool.post('/v1/jobs?wait=170', {
      prompt: 'Go.',
      limits: {},
      tools: ['demo_calculate'],
    });
    expect(job).toMatchObject({
      stop_reason: 'limit_turns',
      usage: { turns: 1000, tool_calls: 1000, cost_usd: 2 },
    });
    expect(standIn.callCount).toBe(1000);
  });
});

describe('the limits in force', () => {
  test.each([
    [{}, { turns: 4 }],
    [{ agent: 'brief' }, { turns: 2 }],
    [{ agent: 'brief', max_turns: 7 }, { turns: 7 }],
    [{ limits: { repeats: 3 } }, { turns: 1000, repeats: 3 }],
    [{ limits: {} }, { turns: 1000 }],
    [{ limits: null }, { turns: 1000 }],
  ])('of %j are %j, and the ceilings', async (fields, limits) => {
    standIn.reset(takesTurns(1));
    expect((await run(fields)).limits).toEqual({ tool_calls: 5000, ...limits });
  });

  test.each([
    ...[0, -1, 1.5, true, '3', 1001].map((turns) => [{ limits: { turns } }, 'limits.turns']),
    [{ max_turns: 0 }, 'max_turns'],
    [{ limits: { turn: 3 } }, 'turn'],
    [{ limits: { turns: 3 }, max_turns: 3 }, 'max_turns'],
  ])('%j is refused', async (fields, name) => {
    const { status, body } = await pool.post('/v1/jobs', { prompt: 'Go.', ...fields });
    expect(status).toBe(400);
    expect(`${body.error.param} ${body.error.message}`).toContain(name);
  });
});

describe('counters', () => {
  test('continue resets them, and uses the default and not the last override', async () => {
    standIn.reset(endless());
    const job = await run({ agent: 'brief', max_turns: 1 });
    expect(await resume(job, { limits: { turns: 5 } })).toMatchObject({
      usage: { turns: 6 },
      detail: 'Used 5 of 5 turns.',
    });
    expect(await resume(job)).toMatchObject({ usage: { turns: 8 }, limits: { turns: 2 } });
  });

  test("a continued row uses its batch's limits", async () => {
    standIn.reset(endless());
    const batch = await runBatch(1, { jobs: [{ prompt: 'Go.', max_turns: 1 }], defaults: { max_turns: 3 } });
    const [row] = (await pool.get(`/v1/jobs?batch_id=${batch.id}`)).body.data;
    expect((await resume(row)).usage.turns).toBe(4);
  });

  test('a retried call is no turn, and resets nothing', async () => {
    standIn.reset((call) => (standIn.callCount === 3 ? { status: 500 } : endless()(call)));
    expect(await run({ max_turns: 3 })).toMatchObject({ stop_reason: 'limit_turns', usage: { turns: 3 } });
    expect(standIn.callCount).toBe(4);
  });
});

describe('wrap_up', () => {
  const obedient = (text) => (call) => (call.body.tool_choice === 'none' ? { text } : endless()(call));

  test('spends the last turn on an answer, and the job can go on with its tools', async () => {
    standIn.reset(obedient('So far, so good.'));
    const job = await run({ max_turns: 3, wrap_up: true });
    expect(job).toMatchObject({
      stop_reason: 'limit_turns',
      output: 'So far, so good.',
      usage: { turns: 3, tool_calls: 2 },
    });
    expect((await resume(job, { limits: { turns: 2 } })).usage).toMatchObject({ turns: 5, tool_calls: 3 });
  });

  test.each([
    [{ total_tokens: 1200 }, 'limit_total_tokens'],
    [{ output_tokens: 200 }, 'limit_output_tokens'],
    [{ tool_calls: 2 }, 'limit_tool_calls'],
    [{ repeats: 2 }, 'limit_repeats'],
  ])('takes one more turn at %j, and keeps its stop reason', async (limits, stop_reason) => {
    const repeats = endless({ toolCalls: [lookup('a')] });
    standIn.reset((call) => (call.body.tool_choice === 'none' ? { text: 'So far.' } : repeats(call)));
    expect(await run({ limits, wrap_up: true })).toMatchObject({ stop_reason, output: 'So far.', usage: { turns: 3 } });
  });

  test('takes one more turn when the seconds are up', async () => {
    standIn.reset((call) => ({ ...obedient('So far.')(call), delayMs: call.turn === 1 ? 1000 : 0 }));
    const job = await run({ limits: { seconds: 1 }, wrap_up: true });
    expect(job).toMatchObject({ stop_reason: 'limit_seconds', output: 'So far.', usage: { turns: 2 } });
  });

  test.each([{ usd: 0.04 }, { tokens: 10_000 }])("answers before the job's budget of %j runs out", async (budget) => {
    standIn.reset(obedient('So far.'));
    const job = await run({ limits: {}, budget, wrap_up: true });
    expect(job).toMatchObject({ stop_reason: 'limit_budget', output: 'So far.', spent: { usd: standIn.billUsd } });
    const [[unit, total]] = Object.entries(budget);
    expect(job.spent[unit]).toBeGreaterThan(total / 2);
    expect(job.spent[unit]).toBeLessThanOrEqual(total);
  });

  test('parses that answer under output_schema', async () => {
    standIn.reset(obedient('{"sure": false}'));
    const job = await run({ max_turns: 2, wrap_up: true, output_schema: { type: 'object' } });
    expect(job).toMatchObject({ stop_reason: 'limit_turns', output: { sure: false } });
  });

  test('runs no tool that a model calls anyway', async () => {
    standIn.reset(endless());
    const job = await run({ max_turns: 2, wrap_up: true });
    expect(job).toMatchObject({ stop_reason: 'limit_turns', usage: { turns: 2, tool_calls: 1 } });
    expect((await messages(job)).at(-1)).toMatchObject({ role: 'tool', content: expect.stringContaining('not made') });
  });

  test('is taken back when the job is continued before it was answered', async () => {
    standIn.reset((call) => (call.body.tool_choice === 'none' ? { status: 400 } : endless()(call)));
    const job = await run({ max_turns: 2, wrap_up: true });
    standIn.reset((call) => ({ text: call.body.messages.at(-1).content }));
    expect((await resume(job)).output).toContain('You may go on');
  });

  test('has the demo answer the prompt with what it found', async () => {
    const job = await run({ agent: 'demo', prompt: 'Look up Acme.', max_turns: 2, wrap_up: true });
    expect(job.output).toMatch(/"Look up Acme\.".*founded/);
  });

  test('leaves a job alone that answers earlier', async () => {
    standIn.reset(takesTurns(2));
    expect((await run({ max_turns: 3, wrap_up: true })).stop_reason).toBe('end_turn');
  });
});
