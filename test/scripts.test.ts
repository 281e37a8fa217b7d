import { afterAll, beforeEach, describe, expect, test } from 'vitest';
import { newId, rowId } from '../src/shared/domain/ids.js';
import { Store } from '../src/shared/store/store.js';
import { startRedis } from './support/redis.js';

const redis = await startRedis();
let now = Date.now();
const store = new Store(redis.client, () => now);
afterAll(redis.stop);
beforeEach(() => redis.client.flushall());

async function stageBatch(rows, settings = {}) {
  const batch = newId('batch');
  const records = Array.from({ length: rows }, () => ({ label: 'other' }));
  await store.run('stage-rows', { batch, after: 0, rows: records }, Array(rows).fill('{}'));
  await store.run('commit-batch', { batch, settings: { guessed_turns: 1, ...settings }, deadline: 1e15 }, ['{}', '{}']);
  return { batch, ids: records.map((_, i) => rowId(batch, i + 1)) };
}

/** Claims the job afresh, and sends that run's first script. */
async function step(job, script, args) {
  const { wake } = await store.record(job);
  const token = `run${wake}`;
  await store.run('claim', { job, wake, attempt: 1, token });
  return store.run(script, { job, token, seq: 1, hold: token, ...args });
}

const call = {
  input_usd: 30,
  input_tokens: 0,
  likely_tokens: 0,
  usd_per_output_token: 0,
  cap: 0,
  least_cap: 0,
  throttle: 'tool:fee',
};

describe('calls that travel as one command', () => {
  test("see each other's holds", async () => {
    const { batch, ids } = await stageBatch(10, { budget_usd: 100 });
    await redis.client.config('RESETSTAT');
    const replies = await Promise.all(ids.map((id) => step(id, 'hold', { call })));
    expect(replies.map(([word]) => word)).toEqual([...Array(3).fill('held'), ...Array(7).fill('later')]);
    expect(await store.record(batch)).toMatchObject({ held_usd: 90 });
    const commands = Array.from((await redis.client.info('commandstats')).matchAll(/cmdstat_eval\w*:calls=(\d+)/g));
    expect(commands.reduce((sum, [, calls]) => sum + Number(calls), 0)).toBeLessThan(20);
  });

  test('are not spoiled by one that breaks', async () => {
    const { batch, ids } = await stageBatch(3, { budget_usd: 100 });
    const replies = await Promise.allSettled(ids.map((id, i) => step(id, 'hold', i === 1 ? {} : { call })));
    expect(replies.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
    expect(await store.record(batch)).toMatchObject({ held_usd: 60 });
  });
});

describe('when every call gets a 503', () => {
  async function failUntilGivenUp(ids) {
    const failure = { provider: 'provider:down', fault: 'transient', jitter: 1, outage_ms: 600_000, cause: '503' };
    for (let tries = 1; ; tries++) {
      now += 15_000;
      const words = await Promise.all(ids.map(async (id) => (await step(id, 'back-off', failure))[0]));
      if (words[0] !== 'parked') return { tries, words };
    }
  }

  test('a few rows sit it out as an outage', async () => {
    expect(await failUntilGivenUp((await stageBatch(3)).ids)).toEqual({ tries: 41, words: Array(3).fill('outage') });
  });

  test('a lone row is given up after eight tries', async () => {
    expect(await failUntilGivenUp((await stageBatch(1)).ids)).toEqual({ tries: 8, words: ['exhausted'] });
  });
});

test('waits for a tool do not use up the tries of the model', async () => {
  const [id] = (await stageBatch(1)).ids;
  for (let i = 0; i < 10; i++) await step(id, 'park', { awaits: 'tool_retry' });
  const failure = { provider: 'provider:flaky', fault: 'transient', jitter: 1, outage_ms: 600_000, cause: '500' };
  expect(await step(id, 'back-off', failure)).toEqual(['parked']);
});

test('no run starts under a pause, so no tool does either', async () => {
  const [job] = (await stageBatch(1)).ids;
  await store.run('halt', { id: 'pool', detail: 'Paused.' });
  expect(await store.run('claim', { job, wake: 1, attempt: 1, token: 'run' })).toEqual(['stale']);
  expect(await store.record(job)).toMatchObject({ status: 'paused', detail: 'Paused.' });
});

test.each([
  ['budget', { budget_usd: 10 }, 1000],
  ['period_budget', {}, 10],
])('a batch that is short of money says which: %s', async (cause, settings, poolBudget) => {
  await store.run('set-period-budgets', { budgets: [{ id: 'pool', usd: poolBudget, per: 'day' }] });
  const { batch, ids } = await stageBatch(1, settings);
  await step(ids[0], 'hold', { call, may_park: true });
  expect(await store.record(batch)).toMatchObject({ status: 'paused', cause });
});
