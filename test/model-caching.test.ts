import { setMaxListeners } from 'node:events';
import { afterAll, afterEach, describe, expect, test, vi } from 'vitest';
import { Prices } from '../src/shared/pricing/prices.js';
import { serviceTier } from '../src/shared/pricing/worst-case.js';
import { Models } from '../src/worker/model/models.js';
import { configWith, requestWith, toolNamed } from './support/model-setup.js';
import { errorOf, startCachingStandIn } from './support/stand-in-caching.js';

const standIn = await startCachingStandIn();
const [CLAUDE, OWN_PRICE, GPT] = ['anthropic:claude-sonnet-5', 'anthropic:claude-new', 'openai:gpt-5.6-sol'];
const rates = { input_usd_per_mtok: 2, cached_input_usd_per_mtok: 0.2, output_usd_per_mtok: 10 };
const config = configWith(
  {
    anthropic: { base_url: standIn.url, api: 'messages' },
    openai: { base_url: standIn.url, api: 'responses', caching: true },
    off: { base_url: standIn.url, api: 'messages', caching: false },
  },
  { [OWN_PRICE]: rates, [GPT]: rates, 'off:m': rates },
);
const prices = new Prices(config);
afterAll(() => standIn.close());
afterEach(() => vi.useRealTimers());

const { signal } = new AbortController();
setMaxListeners(0, signal);
const SHARED = 'A line that every row has.\n'.repeat(300);
const user = (content) => ({ role: 'user', content });
const unique = (row) => ({ messages: [user(`${row}\n${SHARED}`)] });
const instructed = (row) => ({ instructions: SHARED, messages: [user(`Row ${row}`)] });
const tools = [toolNamed('look')];

/** Runs jobs side by side on a new worker, checks each hold and the books, and gives the bill as a share of list price. */
async function shareOfList(name, jobs, fieldsOf, { turns = 1, betweenTurns = (_request) => {}, inTurn = false } = {}) {
  standIn.reset((turn) => ({ tool: turn < turns ? 'look' : undefined, delayMs: turn === 1 ? 10 : 0 }));
  const models = new Models(config);
  const { price } = prices.of(name);
  let spent = 0;
  async function run(row) {
    const request = requestWith(fieldsOf(row));
    const asked = serviceTier({ ...request, model: name });
    for (let turn = 1; turn <= turns; turn++) {
      const { message, usage, serviceTier: served } = await models.get(name).call(request, signal);
      const held = price.dearest(usage.input, asked);
      const cost = price.cost(usage, served, asked);
      expect(cost).toBeLessThanOrEqual(held.inputNanos + usage.output * held.nanosPerOutputToken);
      spent += cost;
      request.messages.push(message, { role: 'tool', tool_call_id: message.tool_calls?.[0].id, content: SHARED });
      betweenTurns(request);
    }
  }
  const running = [];
  for (let row = 0; row < jobs; row++) running.push(inTurn ? await run(row) : run(row));
  await Promise.all(running).finally(() => models.close());
  expect([spent, ...standIn.rejections]).toEqual([standIn.billNanos]);
  return standIn.billNanos / standIn.listNanos;
}

describe.each([CLAUDE, GPT])('%s', (name) => {
  test('a long job reads what its last turn wrote', async () => {
    expect(await shareOfList(name, 1, (row) => ({ ...instructed(row), tools }), { turns: 12 })).toBeLessThan(0.33);
  });

  test('jobs that look one thing up cost list price, and less once that is seen to be their way', async () => {
    const fieldsOf = (row) => ({ ...unique(row), tools });
    expect(await shareOfList(name, 1, fieldsOf, { turns: 2 })).toBe(1);
    expect(await shareOfList(name, 3, fieldsOf, { turns: 2, inTurn: true })).toBeLessThan(0.9);
  });

  test.each([
    ['instructions', instructed],
    ['the start of a prompt', (row) => ({ messages: [user(`${SHARED}Row ${row}`)] })],
  ])('rows that share %s, sent at once, wait for one write', async (_, fieldsOf) => {
    // A cache key takes 15 calls a minute, so a new minute between planning and sending would cost more writes.
    vi.useFakeTimers({ toFake: ['Date'] });
    expect(await shareOfList(name, 30, fieldsOf)).toBeLessThan(0.4);
  });

  test.each([
    ['nothing in common', unique],
    ['tools that they do not use', (row) => ({ ...unique(row), tools })],
    ['one twin each', (row) => unique(row >> 1)],
  ])('rows with %s cost list price', async (_, fieldsOf) => {
    expect(await shareOfList(name, 6, fieldsOf)).toBe(1);
  });
});

test('a job whose turns outlast the cache does not pay to write it', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const betweenTurns = () => void vi.setSystemTime(Date.now() + 6 * 60_000);
  expect(await shareOfList(CLAUDE, 1, (row) => ({ ...unique(row), tools }), { turns: 4, betweenTurns })).toBe(1);
});

test.each([CLAUDE, OWN_PRICE])(
  "a job's own cache for an hour is held and booked at twice the rate of %s",
  async (name) => {
    const params = { cache_control: { type: 'ephemeral', ttl: '1h' } };
    expect(await shareOfList(name, 1, (row) => ({ ...unique(row), params }))).toBeGreaterThan(1.9);
  },
);

test('writes of both lifetimes in one call are each booked at their own rate', async () => {
  const partOf = (ttl) => ({ type: 'text', text: SHARED, cache_control: { type: 'ephemeral', ttl } });
  expect(await shareOfList(CLAUDE, 1, () => ({ messages: [user(['1h', '5m'].map(partOf))] }))).toBeCloseTo(1.6, 1);
});

test('caching can be turned off', async () => {
  expect(await shareOfList('off:m', 6, instructed)).toBe(1);
});

test('a row that is tried again shares nothing with itself, and a failed writer holds nobody up', async () => {
  const models = new Models(config);
  const send = (fields) => models.get(CLAUDE).call(requestWith(fields), signal);
  standIn.reset(() => ({ status: 529, raw: errorOf('overloaded_error', 'Overloaded') }));
  for (let tries = 0; tries < 3; tries++) await send(unique(0));
  // The timer that ends a long wait for a writer now never goes off.
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const failures = await Promise.all([1, 2, 3, 4, 5].map((row) => send(instructed(row))));
  vi.useRealTimers();
  expect(failures.map(({ kind }) => kind)).toEqual(Array(5).fill('failure'));
  standIn.reset();
  expect((await send(unique(0))).usage.cache_write).toBe(0);
  await models.close();
});

const templated = (row) => ({ messages: [user(`${SHARED}Row ${row}`)], tools });

test('rows with a tool read the template that they share, on both of their turns', async () => {
  expect(await shareOfList(GPT, 20, templated)).toBeLessThan(0.45);
  expect(await shareOfList(GPT, 20, templated, { turns: 2 })).toBeLessThan(0.65);
});

test('before GPT-5.6, only a shared start has a key, which its job then keeps', async () => {
  const models = new Models(config);
  standIn.reset(() => ({ tool: 'look' }));
  const keys = [];
  for (let row = 0; row < 4; row++) {
    const request = requestWith(templated(row));
    for (let turn = 0; turn < 2; turn++) {
      const { message } = await models.get('openai:gpt-5-mini').call(request, signal);
      request.messages.push(message, { role: 'tool', tool_call_id: message.tool_calls[0].id, content: 'found' });
      keys.push(standIn.last.body.prompt_cache_key);
    }
  }
  await models.close();
  // Each minute starts again from the same key.
  expect(keys).toEqual([...Array(4).fill(undefined), ...Array(4).fill(expect.stringMatching(/-0$/))]);
  expect(new Set(keys).size).toBe(2);
});

test.each([CLAUDE, GPT])('a job whose every turn is trimmed stops paying %s to write', async (name) => {
  function betweenTurns(request) {
    const seen = request.messages.at(-3);
    if (seen?.role === 'tool')
      Object.assign(request, { wasTrimmed: true }).messages.splice(-3, 1, { ...seen, content: 'Gone.' });
  }
  const fieldsOf = () => ({ messages: [user('Go.')], tools });
  expect(await shareOfList(name, 1, fieldsOf, { turns: 12, betweenTurns })).toBeLessThan(1.05);
});
