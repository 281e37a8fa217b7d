import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { writeChanges } from '../../src/shared/archive/changes.js';
import { queryBuilderOn } from '../../src/shared/archive/engine.js';
import { postgres } from '../../src/shared/archive/postgres.js';
import { sqlite } from '../../src/shared/archive/sqlite.js';
import { dayOfDate } from '../../src/shared/domain/days.js';
import { newId, rowId } from '../../src/shared/domain/ids.js';
import type { SpendLine } from '../../src/shared/store/records.js';
import { DATABASES } from '../../test/support/database.js';
import { httpClient } from '../../test/support/http.js';
import { type Pool, startPool, takesTurns } from '../../test/support/pool.js';
import { startStipend } from '../../test/support/stipend.js';
import { until } from '../../test/support/until.js';
import { cpuSeconds, median, redisStats, report } from '../support/measure.js';

const KEYS = ['first', 'second', 'third'].map((name) => ({ name, key: `${name}-key-0123456789` }));
const NANOS_PER_CALL = 2_000_000;
const PATIENCE = { timeoutMs: 600_000 };

function startKeyedPool(workers: number): Promise<Pool> {
  return startPool({
    workers,
    env: { STIPEND_API_KEY: 'admin-key-0123456789', STIPEND_CONCURRENCY: '50' },
    provider: { input_margin_tokens: 500 },
    config: { keys: KEYS, defaults: { max_output_tokens: 100, tools: ['demo_lookup'] } },
  });
}

function customersOf(pool: Pool, from: number, count: number) {
  return Array.from({ length: count }, (_, i) => {
    const [id, client] = [`customer-${from + i}`, httpClient(pool.url, KEYS[i % KEYS.length]?.key)];
    return {
      id,
      setBudget: async (usd: number) =>
        assert.equal((await client.put(`/v1/customers/${id}`, { budget: { usd } })).status, 200),
      submit: async () => assert.equal((await client.post('/v1/jobs', { prompt: id, customer: id })).status, 202),
    };
  });
}

async function twentyAtATime<Item>(items: Item[], act: (item: Item) => Promise<void>): Promise<void> {
  for (let from = 0; from < items.length; from += 20) await Promise.all(items.slice(from, from + 20).map(act));
}

function whenAtRest(pool: Pool): Promise<{ paused: number }> {
  return until(async () => {
    const { counts } = (await pool.get('/v1/pool')).body;
    return counts.queued + counts.running === 0 && counts;
  }, PATIENCE);
}

/** Each customer has three jobs of two calls, $0.012 in all. One in ten can pay for them, and the others have $0.009. */
export async function customerBudgets(): Promise<void> {
  const pool = await startKeyedPool(2);
  try {
    const { standIn } = pool;
    standIn.reset(takesTurns(2, { delayMs: 100 }));
    const customers = customersOf(pool, 0, 1000).map((customer, i) => ({ ...customer, usd: i % 10 ? 0.009 : 1 }));
    await twentyAtATime(customers, ({ setBudget, usd }) => setBudget(usd));
    const submitted = twentyAtATime([...customers, ...customers, ...customers], ({ submit }) => submit());
    let victim = pool.workers[0];
    for (const calls of [500, 1500, 2500]) {
      await standIn.waitForCalls(calls);
      await victim?.stop('SIGKILL');
      victim = await pool.add('worker');
    }
    await submitted;
    report('Jobs of 3,000 that were paused, after three kill -9s', (await whenAtRest(pool)).paused);

    const bills = new Map<string, number>();
    for (const { prompt, billNanos } of standIn.calls) bills.set(prompt, (bills.get(prompt) ?? 0) + billNanos);
    const fullest = Math.max(...customers.map(({ id, usd }) => (bills.get(id) ?? 0) / 1e9 / usd));
    assert.ok(fullest <= 1);
    report("The largest share of its budget that a customer's bill took", 100 * fullest, '%');
    for (const { id } of customers.filter(({ usd }) => usd === 1))
      assert.equal((await pool.get(`/v1/jobs?customer=${id}&status=completed`)).body.data.length, 3);

    const waits: number[] = [];
    for (const { setBudget } of customers.filter(({ usd }) => usd < 1).slice(0, 20)) {
      const [raisedAt, calls] = [performance.now(), standIn.callCount];
      await Promise.all([
        setBudget(1),
        standIn.waitForCalls(calls + 1).then(() => waits.push(performance.now() - raisedAt)),
      ]);
      await whenAtRest(pool);
    }
    report("From a raise to the customer's next call, the median of 20", median(waits), 'ms');
    report('The longest', Math.max(...waits), 'ms');

    await twentyAtATime(customers, ({ setBudget }) => setBudget(1));
    assert.equal((await whenAtRest(pool)).paused, 0);
    const [usage] = (await pool.get('/v1/usage')).body.data;
    assert.equal(usage.calls, 6000);
    assert.ok(usage.cost_usd <= standIn.billUsd && standIn.billUsd <= usage.cost_usd + usage.unconfirmed_usd);
    report('Unconfirmed calls, once every job had been let finish', usage.unconfirmed_calls);
  } finally {
    await pool.stop();
  }
}

/** Each customer is given a budget, and runs one job. */
export async function idleCustomers(): Promise<void> {
  const STEP = 5000;
  const pool = await startKeyedPool(1);
  try {
    const { client } = pool.redis;
    for (let count = 0; count < 3 * STEP; count += STEP) {
      pool.standIn.reset(takesTurns(1));
      await twentyAtATime(customersOf(pool, count, STEP), ({ setBudget, submit }) => setBudget(1).then(submit));
      await whenAtRest(pool);
      await until(async () => (await client.keys('*customer:*')).length === 0, PATIENCE);
      await sleep(1000);
      report(`Redis's memory with ${count + STEP} idle customers`, (await redisStats(client)).memoryBytes / 1e6, 'MB');
      report('Its keys', await client.dbsize());
    }
  } finally {
    await pool.stop();
  }
}

/** Each of 10,000 customers makes 100 calls, and uses both of two models on each of 30 days: 600,000 lines of history. */
function* monthOfCalls(): Generator<SpendLine[]> {
  const firstDay = dayOfDate('2024-04-01');
  for (let from = 0; from < 10_000; from += 100) {
    yield Array.from({ length: 100 * 100 }, (_, i) => {
      const [number, call] = [from + Math.floor(i / 100), i % 100];
      return {
        ...{ kind: 'spend', day: firstDay + (call % 30), tier: 'default' },
        ...{ owner: KEYS[number % KEYS.length]?.name, customer: `customer-${number}` },
        model: `stand-in:model-${Math.floor(call / 30) % 2}`,
        ...{ calls: 1, input: 500, output: 100, cost: NANOS_PER_CALL },
      };
    });
  }
}

/** One batch's calls, each in another portion than its job's other calls, which takes the most rows. */
function* callsOfBatch(count: number): Generator<SpendLine[]> {
  const batch = newId('batch');
  for (let done = 0; done < count; done += 500) {
    yield Array.from({ length: 500 }, (_, i) => ({
      ...{ kind: 'spend', day: 0, batch, model: 'stand-in:priced', tier: 'default' },
      ...{ job: rowId(batch, 500 * Math.floor(done / 5000) + i + 1), call: `0123456789ab:${done}`, at: Date.now() },
      ...{ calls: 1, input: 500, output: 100, cost: NANOS_PER_CALL, request_id: `req_${randomUUID()}` },
    }));
  }
}

async function write(url: string, portions: Iterable<SpendLine[]>): Promise<void> {
  const db = queryBuilderOn(url.startsWith('sqlite:') ? sqlite(url.slice('sqlite:'.length)) : postgres(url));
  for (const spend of portions) await db.transaction().execute((tx) => writeChanges(tx, { spend }));
  await db.destroy();
}

/** The history is filled through the archive's own writer, and read over HTTP. The CPU leaves out PostgreSQL's own. */
export async function monthReport(): Promise<void> {
  for (const database of DATABASES) {
    const stipend = await startStipend({ database, workers: 0 });
    try {
      const cpuBefore = cpuSeconds(process.pid);
      await write(stipend.databaseUrl, callsOfBatch(100_000));
      report(`${database}: archiving a call`, (cpuSeconds(process.pid) - cpuBefore) * 10, 'µs of CPU');
      await write(stipend.databaseUrl, monthOfCalls());

      for (const groups of ['customer', 'key,customer,model&format=csv', 'day,model', 'day&customer=customer-7']) {
        const [times, cpuAtStart] = [[] as number[], cpuSeconds(stipend.api.pid)];
        for (let round = 0; round < 5; round++) {
          const askedAt = performance.now();
          const { status, body } = await stipend.get(`/v1/usage?from=2024-04-01&to=2024-04-30&group_by=${groups}`);
          times.push(performance.now() - askedAt);
          assert.equal(status, 200);
          if (groups === 'customer')
            assert.deepEqual(
              body.data.map(({ cost_usd }: { cost_usd: number }) => cost_usd),
              Array(10_000).fill(0.2),
            );
        }
        report(`${database}: the month by ${groups}, the median of 5`, median(times), 'ms');
        report("The API's CPU for one", (cpuSeconds(stipend.api.pid) - cpuAtStart) * 200, 'ms');
      }
    } finally {
      await stipend.stop();
    }
  }
}
