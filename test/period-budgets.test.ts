import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { gate } from './support/gate.js';
import { type HttpClient, httpClient } from './support/http.js';
import { workOn } from './support/jobs.js';
import { type Pool, startPool, takesTurns } from './support/pool.js';
import { tempFolder } from './support/processes.js';
import type { RunningRole } from './support/stipend.js';
import { until } from './support/until.js';

// A job is one call, which costs $0.002 and holds a little more. The tests share a calendar that only moves on.
const KEYS = [
  { name: 'daily', key: 'daily-key-0123456789', budget: { usd: 0.08, per: 'day' } },
  { name: 'monthly', key: 'monthly-key-0123456789', budget: { usd: 0.01, per: 'month' } },
  { name: 'free', key: 'free-key-0123456789' },
];
const clockFile = join(tempFolder(), 'offset');

let pool: Pool;
let processes: RunningRole[];
beforeAll(async () => {
  writeFileSync(clockFile, String(Date.parse('2032-02-25T12:00Z') - Date.now()));
  pool = await startPool({
    workers: 2,
    env: {
      STIPEND_API_KEY: 'admin-key-0123456789',
      CLOCK_OFFSET_FILE: clockFile,
      NODE_OPTIONS: `--import ${new URL('support/shifted-clock.mjs', import.meta.url)}`,
    },
    provider: { input_margin_tokens: 500 },
    config: { keys: KEYS, defaults: { max_output_tokens: 100 } },
  });
  processes = [pool.api, ...pool.workers];
});
afterAll(() => pool.stop());
beforeEach(() => pool.standIn.reset(takesTurns(1)));

const as = (name: string) => httpClient(pool.url, `${name}-key-0123456789`);
const readPool = async () => (await pool.get('/v1/pool')).body;
const accountOf = async (key: string) => (await readPool()).keys.find(({ name }: { name: string }) => name === key);
const submit = (client: HttpClient, count: number) =>
  Promise.all(Array.from({ length: count }, () => client.post('/v1/jobs', { prompt: 'Hi' })));

/** Resolves with the number of paused jobs, once no other is open. */
async function whenAtRest() {
  const counts = await until(async () => {
    const { counts } = await readPool();
    return counts.queued + counts.running === 0 && counts;
  });
  return counts.paused;
}
const whenAllEnded = () => until(async () => (await whenAtRest()) === 0);

async function moveClockTo(time: string) {
  const offsetMs = Date.parse(time) - Date.now();
  writeFileSync(clockFile, String(offsetMs));
  for (const running of processes) running.signal('SIGUSR2');
  await Promise.all(processes.map((running) => running.waitForOutput(new RegExp(`moved by ${offsetMs}`))));
}

function configure(changes: object) {
  const file = join(pool.cwd, 'stipend.yaml');
  writeFileSync(file, stringify({ ...parse(readFileSync(file, 'utf8')), ...changes }));
}

async function restart(changes: object) {
  await Promise.all(processes.map((running) => running.stop('SIGKILL')));
  configure(changes);
  await pool.redis.restart();
  processes = [await pool.add('up', { PORT: String(pool.api.port) })];
}

test("sixty jobs at once never pass a key's daily budget, and go on when the day turns", async () => {
  pool.standIn.reset(takesTurns(1, { delayMs: 20 }));
  await submit(as('daily'), 60);
  const paused = await whenAtRest();
  expect(pool.standIn.billUsd).toBeLessThanOrEqual(0.08);
  expect(pool.standIn.billUsd).toBeGreaterThan(0.07);
  expect(paused).toBeLessThanOrEqual(25);
  expect(await accountOf('daily')).toMatchObject({
    spent: { usd: pool.standIn.billUsd },
    held: { usd: 0 },
    period_ends_at: '2032-02-26T00:00:00.000Z',
  });
  expect((await as('daily').get('/v1/jobs?status=paused')).body.data[0].detail).toContain('$0.08 a day');
  expect((await as('free').post('/v1/jobs?wait=30', { prompt: 'Hi' })).body.status).toBe('completed');

  await moveClockTo('2032-02-26T00:00Z');
  await whenAllEnded();
  expect((await as('daily').get('/v1/jobs?status=completed&limit=100')).body.data).toHaveLength(60);
  expect((await accountOf('daily')).spent.usd).toBeCloseTo(paused * 0.002, 9);
});

test('a hold belongs to the day on which it was taken', async () => {
  const midnight = gate();
  pool.standIn.reset((call) => midnight.opened.then(() => takesTurns(1)(call)));
  await submit(as('daily'), 1);
  await pool.standIn.waitForCalls(1);
  expect((await accountOf('daily')).held.usd).toBeGreaterThan(0);
  await moveClockTo('2032-02-27T00:00Z');
  midnight.open();
  await whenAllEnded();
  expect(await accountOf('daily')).toMatchObject({ spent: { usd: 0 }, held: { usd: 0 } });
});

test("a batch pauses under its key's monthly budget, through a leap day, until the month turns", async () => {
  const batch = (await as('monthly').post('/v1/batches?wait=30', { jobs: Array(7).fill({ prompt: 'Hi' }) })).body;
  expect(batch).toMatchObject({ status: 'paused', detail: expect.stringContaining('$0.01 a month') });
  await moveClockTo('2032-02-29T23:00Z');
  expect((await as('monthly').post(`/v1/batches/${batch.id}/continue?wait=30`)).body.status).toBe('paused');
  expect(pool.standIn.billUsd).toBeLessThanOrEqual(0.01);

  await moveClockTo('2032-03-01T00:00Z');
  await whenAllEnded();
  expect((await pool.get(`/v1/batches/${batch.id}`)).body).toMatchObject({
    status: 'finished',
    counts: { completed: 7 },
  });
  expect((await accountOf('monthly')).period_ends_at).toBe('2032-04-01T00:00:00.000Z');
});

test('a paused pool makes no new call on any worker, and stays paused across a restart', async () => {
  const paused = gate();
  pool.standIn.reset((call) => paused.opened.then(() => takesTurns(2)(call)));
  await submit(as('free'), 20);
  await pool.standIn.waitForCalls(20);
  expect((await pool.post('/v1/pool/pause')).body.status).toBe('paused');
  paused.open();
  expect(await whenAtRest()).toBe(20);

  await restart({ budget: { usd: 0.1, per: 'day' } });
  expect((await as('free').post('/v1/jobs?wait=30', { prompt: 'Hi' })).body.status).toBe('paused');
  expect([(await readPool()).status, pool.standIn.callCount]).toEqual(['paused', 20]);
  await pool.post('/v1/pool/continue');
  await whenAllEnded();
  expect(pool.standIn.callCount).toBe(42);
});

test("the pool's budget lies over every key, and a restart with a larger one lets the work go on", async () => {
  await moveClockTo('2032-03-02T00:00Z');
  await Promise.all([submit(as('free'), 40), submit(as('daily'), 20)]);
  expect(await whenAtRest()).toBeGreaterThanOrEqual(10);
  expect(pool.standIn.billUsd).toBeLessThanOrEqual(0.1);

  await restart({ budget: { usd: 1, per: 'day' } });
  await whenAllEnded();
  expect(pool.standIn.billUsd).toBeGreaterThanOrEqual(0.12);
  expect((await readPool()).spent.usd).toBe(pool.standIn.billUsd);
});

test('a worker that starts with another file raises no budget', async () => {
  configure({ budget: { usd: 50, per: 'day' } });
  processes.push(await pool.add('worker'));
  expect((await readPool()).budget).toEqual({ usd: 1, per: 'day' });
});

test('changing the period and changing it back forgets no spend', async () => {
  const today = (await readPool()).spent.usd;
  await restart({ budget: { usd: 1, per: 'month' } });
  const thisMonth = (await readPool()).spent.usd;
  expect(thisMonth).toBeGreaterThan(today + 0.04);
  await restart({ budget: { usd: 1, per: 'day' } });
  expect((await readPool()).spent.usd).toBe(today);
});

test('work that waits out a month of 31 days is not cancelled as idle', async () => {
  await moveClockTo('2032-05-01T00:00Z');
  const batch = (await as('monthly').post('/v1/batches?wait=30', { jobs: Array(5).fill({ prompt: 'Hi' }) })).body;
  const single = (await as('monthly').post('/v1/jobs?wait=30', { prompt: 'Hi' })).body;
  const trial = (await as('free').post('/v1/batches?wait=30', { jobs: Array(2).fill({ prompt: 'Hi' }), first: 1 }))
    .body;
  const { read, when } = workOn(pool);
  const statuses = () => Promise.all([batch, single].map(async (work) => (await read(work)).status));
  expect(await statuses()).toEqual(['paused', 'paused']);

  await moveClockTo('2032-05-31T12:00Z');
  await when(trial, ({ status }) => status === 'cancelled');
  expect(await statuses()).toEqual(['paused', 'paused']);
  await moveClockTo('2032-06-01T00:00Z');
  await until(async () => String(await statuses()) === 'finished,completed');
});
