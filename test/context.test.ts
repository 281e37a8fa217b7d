import { afterAll, beforeEach, describe, expect, test } from 'vitest';
import { TRIMMED } from '../src/worker/agent/trim-context.js';
import { startEndpoint, workOn } from './support/jobs.js';
import { startPool } from './support/pool.js';
import { type Call, type Reply, startStandIn } from './support/stand-in.js';

const PRICE = { input_usd_per_mtok: 2, output_usd_per_mtok: 10 };
const WINDOW = 100_000;
const APIS = ['chat', 'responses'];
const PAGE = 'Some words. '.repeat(1700);

const [tool, other] = await Promise.all([startEndpoint(), startStandIn()]);
const pool = await startPool({
  config: {
    providers: Object.fromEntries(APIS.map((api) => [api, { base_url: other.url, api }])),
    models: Object.fromEntries(
      APIS.flatMap((api) => [
        [`${api}:m`, PRICE],
        [`${api}:known`, { ...PRICE, context_tokens: WINDOW }],
      ]),
    ),
    tools: { read: { http: tool.url, idempotent: true } },
  },
});
const { standIn } = pool;
const { run, resume, messages } = workOn(pool);
afterAll(() => Promise.all([pool.stop(), other.close(), tool.close()]));
beforeEach(() => {
  tool.reset(() => PAGE);
  other.reset(() => ({}));
});

const tokensOf = ({ bytes }: Call) => Math.ceil(bytes / 4);
const reads = (turns: number) => (call: Call) =>
  call.turn < turns ? { toolCalls: [{ name: 'read', arguments: { page: call.turn } }] } : {};
const TOO_LONG = { status: 400, error: { message: 'The prompt is too long.' } };
const within = (window: number, reply: (call: Call) => Reply) => (call: Call) =>
  tokensOf(call) > window ? TOO_LONG : reply(call);
const notes = ({ toolResults }: Call) => toolResults.filter((result) => result === TRIMMED).length;

describe('trimming', () => {
  const tools = ['read'];

  test.each(APIS)('takes 40 turns of 20 KB through a known window, over %s', async (api) => {
    other.reset(within(WINDOW, reads(40)));
    const job = await run({ model: `${api}:known`, tools, budget: { usd: 10 } });
    expect(job).toMatchObject({
      status: 'completed',
      usage: { turns: 40, context_trims: 3 },
      spent: { usd: other.billUsd },
    });
    expect([other.callCount, other.rejections]).toEqual([40, []]);
    // Between trims, what is sent only grows.
    expect(new Set(other.calls.map(notes)).size).toBe(4);
    const results = (await messages(job)).filter(({ role }) => role === 'tool');
    expect(results.map(({ content }) => content === PAGE)).toEqual(Array(39).fill(true));
  });

  test('follows a refusal, and is in time from then on', async () => {
    standIn.reset(within(30_000, reads(16)));
    const job = await run({ tools });
    expect(job).toMatchObject({ status: 'completed', spent: { usd: standIn.billUsd } });
    expect(job.usage.context_trims).toBeGreaterThan(1);
    expect(standIn.callCount).toBe(17);
  });

  test('follows a reply that the window cut, which is paid for', async () => {
    const cut = {
      raw: {
        choices: [{ message: { role: 'assistant', content: 'It' }, finish_reason: 'model_length' }],
        usage: { prompt_tokens: 16_000, completion_tokens: 1 },
      },
      inputTokens: 16_000,
      outputTokens: 1,
    };
    standIn.reset((call) => (tokensOf(call) > 15_000 ? cut : reads(4)(call)));
    expect(await run({ tools })).toMatchObject({
      output: 'Done.',
      usage: { turns: 4, context_trims: 1 },
      spent: { usd: standIn.billUsd },
    });
  });

  test('keeps to max_context_tokens, and to the holds, where every byte is a token', async () => {
    standIn.reset((call) => ({ ...reads(10)(call), inputTokens: call.bytes }));
    const job = await run({ tools, max_context_tokens: 90_000, budget: { usd: 10 } });
    expect(job).toMatchObject({ status: 'completed', usage: { context_trims: 2 } });
    expect(Math.max(...standIn.calls.map(({ bytes }) => bytes))).toBeLessThan(90_000);
    expect(pool.output()).not.toContain('above its hold');
  });

  test('spares the opening, and results that the model has not seen', async () => {
    const opening = [
      { role: 'user', content: 'Go.' },
      { role: 'assistant', tool_calls: [{ id: 'a', type: 'function', function: { name: 'read', arguments: '{}' } }] },
      { role: 'tool', tool_call_id: 'a', content: PAGE },
    ];
    standIn.reset(within(8000, reads(4)));
    expect(await run({ prompt: undefined, messages: opening, tools })).toMatchObject({
      error: { code: 'context_full' },
      usage: { turns: 1, context_trims: 0 },
    });
    expect(standIn.callCount).toBe(2);
  });

  test('lasts through a continue', async () => {
    standIn.reset(reads(6));
    const job = await run({ tools, max_context_tokens: 18_000, max_turns: 5 });
    expect(await resume(job)).toMatchObject({ status: 'completed', usage: { context_trims: 1 } });
    expect(standIn.calls.map(notes)).toEqual([0, 0, 0, 0, 3, 3]);
  });

  test('is read from the log by the next run, which sends the same', async () => {
    standIn.reset((call) => (standIn.callCount === 5 ? { status: 503 } : reads(6)(call)));
    const job = await run({ tools, max_context_tokens: 18_000 });
    expect(job).toMatchObject({ status: 'completed', usage: { context_trims: 1 } });
    expect(notes(standIn.calls[4])).toBe(3);
    expect(standIn.calls[5].text).toBe(standIn.calls[4].text);
  });
});
