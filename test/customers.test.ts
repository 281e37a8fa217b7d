import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse as parseCsv } from 'csv-parse/sync';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { calendarFrom } from './support/calendar.js';
import { httpClient } from './support/http.js';
import { rows, workOn } from './support/jobs.js';
import { startPool, takesTurns } from './support/pool.js';
import { spawnStipend } from './support/stipend.js';
import { until } from './support/until.js';

// A call costs $0.002 and holds a little more, so $0.005 pays for two. The tests share a calendar that only moves on.
const secretOf = (name: string) => `${name}-key-0123456789`;
const KEYS = [
  { name: 'shop', key: secretOf('shop') },
  { name: 'rival', key: secretOf('rival') },
  { name: 'plans', key: secretOf('plans'), customer_budget: { usd: 0.005, per: 'day' } },
];
const calendar = calendarFrom('2032-02-25T12:00Z');
const pool = await startPool({
  env: { STIPEND_API_KEY: secretOf('admin'), ...calendar.env },
  provider: { input_margin_tokens: 500 },
  config: { keys: KEYS, defaults: { max_output_tokens: 100 } },
});
let processes = [pool.api];
afterAll(pool.stop);
beforeEach(() => pool.standIn.reset(takesTurns(1)));

function clientOf(name: string) {
  const http = httpClient(pool.url, secretOf(name));
  const pathOf = (id: string) => `/v1/customers/${encodeURIComponent(id)}`;
  const work = workOn(http);
  return {
    ...http,
    ...work,
    customer: async (id: string) => (await http.get(pathOf(id))).body,
    setBudget: async (id: string, budget: object | null) => (await http.put(pathOf(id), { budget })).body,
    list: async (path: string) => (await http.get(path)).body.data,
    completed: (job) => work.when(job, ({ status }) => status === 'completed'),
    /** The first job that the customer's budget cannot pay for. */
    async runUntilPaused(customer: string) {
      for (let count = 0; count < 5; count++) {
        const job = await work.run({ customer });
        if (job.status === 'paused') return job;
      }
      throw new Error('No job was paused.');
    },
  };
}
const [shop, rival, plans, admin] = [clientOf('shop'), clientOf('rival'), clientOf('plans'), clientOf('admin')];
const noCustomerInRedis = () => until(async () => (await pool.redis.client.keys('*customer:*')).length === 0);

test('each customer stops at its own budget, holds up no other, and goes on when it is raised', async () => {
  const customers = [shop, rival, plans].flatMap((client, key) =>
    ['a', 'b', 'c', 'd'].map((id) => ({ client, id, prompt: `${key} ${id}` })),
  );
  await Promise.all(customers.map(({ client, id }) => client.setBudget(id, { usd: id === 'd' ? 1 : 0.005 })));
  const start = ({ client, id, prompt }) => Promise.all(rows(4).map(() => client.start({ customer: id, prompt })));
  const jobs = await Promise.all(customers.map(start));
  await until(async () => {
    const { counts } = (await pool.get('/v1/pool')).body;
    return counts.queued + counts.running === 0;
  });

  for (const { client, id, prompt } of customers) {
    const calls = id === 'd' ? 4 : 2;
    expect(pool.standIn.calls.filter((call) => call.prompt === prompt)).toHaveLength(calls);
    expect(await client.customer(id)).toMatchObject({ id, spent: { usd: calls * 0.002 }, held: { usd: 0 } });
  }
  const paused = await shop.list('/v1/jobs?customer=a&status=paused');
  expect(paused.map(({ customer, detail }) => [customer, detail])).toEqual(
    Array(2).fill(['a', expect.stringContaining("The customer's budget of $0.005")]),
  );

  await Promise.all(customers.map(({ client, id }) => client.setBudget(id, id === 'a' ? null : { usd: 1 })));
  expect(await plans.customer('a')).toMatchObject({ budget: { usd: 0.005, per: 'day' }, has_own_budget: false });
  await plans.setBudget('a', { usd: 1, per: 'month' });
  await Promise.all(jobs.flat().map(admin.completed));
  await noCustomerInRedis();
  expect((await shop.customer('a')).spent.usd).toBe(0.008);
});

test("a batch is booked to its customer and pauses at that customer's budget, while a row's customer is data", async () => {
  await shop.setBudget('bulk', { usd: 0.005 });
  const jobs = rows(5).map((row) => ({ ...row, customer: 'a column' }));
  const batch = await shop.runBatch(0, { jobs, customer: 'bulk' });
  expect(batch).toMatchObject({ customer: 'bulk', status: 'paused', spent: { usd: 0.004 } });
  await shop.setBudget('bulk', { usd: 1 });
  await shop.when(batch, ({ status }) => status === 'finished');

  const listed = await shop.list('/v1/jobs?customer=bulk');
  expect(listed.map(({ customer, input }) => [customer, input])).toEqual(
    Array(5).fill(['bulk', { customer: 'a column' }]),
  );
  expect(await shop.list('/v1/batches?customer=bulk')).toMatchObject([{ id: batch.id }]);
  expect(await shop.list('/v1/batches?customer=a')).toEqual([]);

  // Both come back from the database for this.
  await noCustomerInRedis();
  await shop.resume(listed[0], { prompt: 'More.' });
  expect((await shop.customer('bulk')).spent.usd).toBe(0.012);
});

test("a key reads and changes nothing of another key's customer of the same id", async () => {
  await shop.setBudget('same', { usd: 7 });
  const job = await shop.run({ customer: 'same' });
  const batch = await shop.runBatch(1, { customer: 'same' });
  expect(await rival.customer('same')).toMatchObject({ key: 'rival', budget: null, spent: { usd: 0 } });
  await rival.setBudget('same', { usd: 0.001 });
  expect(await shop.customer('same')).toMatchObject({ key: 'shop', budget: { usd: 7 }, spent: { usd: 0.004 } });

  for (const path of ['jobs', 'batches']) expect(await rival.list(`/v1/${path}?customer=same`)).toEqual([]);
  for (const filter of ['customer=same', `batch_id=${batch.id}`])
    expect(await rival.list(`/v1/usage?${filter}&group_by=key`)).toEqual([]);
  expect(new Set((await rival.list('/v1/customers')).map(({ key }) => key))).toEqual(new Set(['rival']));
  expect((await rival.get(`/v1/jobs/${job.id}/calls`)).status).toBe(404);
  for (const path of ['customers', 'customers/same', 'usage', 'jobs', 'batches'])
    expect((await rival.get(`/v1/${path}?key=shop`)).status).toBe(403);
  expect((await rival.put('/v1/customers/same?key=shop', { budget: null })).status).toBe(403);
  expect((await shop.post(`/v1/batches/${batch.id}/write_off`, {})).status).toBe(403);

  expect((await admin.put('/v1/customers/same?key=shop', { budget: { usd: 8 } })).body.spent.usd).toBe(0.004);
  expect((await admin.put('/v1/customers/same?key=shops', { budget: { usd: 8 } })).status).toBe(400);
  const page = (await admin.get('/v1/customers?after=a&limit=1')).body;
  expect(page).toMatchObject({ data: ['plans', 'rival', 'shop'].map((key) => ({ id: 'b', key })), has_more: true });
});

test.each([
  ['a/b?c#d%2F e+f', 'a/b?c#d%2F e+f'],
  ['nul\0"\\', 'nul\0"\\'],
  ['=HYPERLINK("x")', '\'=HYPERLINK("x")'],
  ['half \ud83d', 'half \ufffd'],
  ['😀'.repeat(200), '😀'.repeat(200)],
])('any text is a customer (%#)', async (given, cell) => {
  const id = given.toWellFormed();
  const job = await shop.run({ customer: given });
  expect(job.customer).toBe(id);
  expect(await shop.setBudget(id, { usd: 1 })).toMatchObject({ id, spent: { usd: 0.002 } });
  const query = new URLSearchParams({ customer: id });
  expect(await shop.list(`/v1/jobs?${query}`)).toMatchObject([{ id: job.id }]);
  expect(await shop.list(`/v1/usage?${query}&group_by=customer`)).toMatchObject([{ customer: id, calls: 1 }]);
  const csv = (await shop.get(`/v1/usage?${query}&group_by=customer&format=csv`)).body;
  expect(parseCsv(csv, { bom: true, columns: true })).toMatchObject([{ customer: cell, cost_usd: '0.002' }]);
});

test('bad input is refused by name, and so is work that the customer’s budget could not bound', async () => {
  const unpriced = { prompt: 'Hi', model: 'stand-in:unpriced' };
  const replies = await Promise.all([
    shop.post('/v1/jobs', { prompt: 'Hi', customer: 'x'.repeat(201) }),
    shop.post('/v1/batches', { jobs: rows(1), defaults: { customer: 'x' } }),
    shop.put('/v1/customers/x', { budget: { usd: 1, per: 'week' } }),
    shop.get('/v1/usage?from=2032-02-30'),
    shop.get('/v1/usage?from=2032-02-02&to=2032-02-01'),
    shop.get('/v1/usage?group_by=day,colour'),
    plans.post('/v1/jobs', { ...unpriced, customer: 'x' }),
    shop.post('/v1/batches', { jobs: [unpriced], customer: 'same' }),
  ]);
  const params = ['customer', 'defaults.customer', 'budget.per', 'from', 'to', 'group_by', 'model', 'model'];
  expect(replies.map(({ status, body }) => [status, body.error?.param])).toEqual(params.map((param) => [400, param]));

  const job = await shop.run({ ...unpriced, customer: 'free' });
  expect(await shop.list(`/v1/jobs/${job.id}/calls`)).toMatchObject([{ cost_usd: null, confirmed: true }]);
  expect(await shop.list('/v1/usage?customer=free')).toMatchObject([{ calls: 1, unpriced_calls: 1, cost_usd: 0 }]);
});

test('a chat completion names its customer, and one that is turned away leaves nothing in Redis', async () => {
  const body = { messages: [{ role: 'user', content: 'Hi' }], customer: 'chat' };
  await shop.setBudget('chat', { usd: 0.003 });
  expect((await shop.post('/openai/v1/chat/completions', body)).status).toBe(200);
  expect(pool.standIn.calls[0].body).not.toHaveProperty('customer');
  expect((await shop.post('/openai/v1/chat/completions', body)).body.error.code).toBe('budget_exhausted');
  await noCustomerInRedis();
  expect(await pool.redis.client.zrange('{stipend}:releases', '0', '-1')).toEqual([]);
});

test('a write-off lets a batch go on that its own budget had paused', async () => {
  pool.standIn.reset(takesTurns(1, { noUsage: true, headers: { 'x-request-id': 'req_lost' } }));
  const batch = await shop.runBatch(2, { budget: { usd: 0.003 } });
  const hold = batch.spent.usd;
  expect(batch).toMatchObject({ status: 'paused', spent: { unconfirmed_usd: hold } });
  const [row] = await shop.list(`/v1/jobs?batch_id=${batch.id}&status=completed`);
  expect(await shop.list(`/v1/jobs/${row.id}/calls`)).toMatchObject([
    { confirmed: false, cost_usd: hold, request_id: 'req_lost' },
  ]);

  pool.standIn.reset(takesTurns(1));
  const path = `/v1/batches/${batch.id}/write_off`;
  expect((await admin.post(path, { usd: 1 })).status).toBe(409);
  expect((await admin.post(path, { usd: 0.000001 })).body.spent.usd).toBeCloseTo(hold - 0.000001, 10);
  await admin.post(path);
  const { spent } = await shop.when(batch, ({ status }) => status === 'finished');
  expect(spent).toEqual({ usd: 0.002, tokens: 600, unconfirmed_usd: 0 });
  expect(await shop.list(`/v1/usage?batch_id=${batch.id}`)).toMatchObject([
    { cost_usd: 0.002, unconfirmed_usd: 0, written_off_usd: hold },
  ]);
});

test.each(['ended', 'removed'])("the write-off of a batch that is %s frees its customer's budget", async (customer) => {
  await shop.setBudget(customer, { usd: 0.003 });
  pool.standIn.reset(takesTurns(1, { noUsage: true }));
  const batch = await shop.runBatch(1, { customer });
  if (customer === 'removed') await admin.delete(`/v1/batches/${batch.id}`);
  pool.standIn.reset(takesTurns(1));
  const job = await shop.run({ customer });
  expect(job.status).toBe('paused');
  await stipend('admin', 'write-off', batch.id);
  await shop.completed(job);
  expect((await shop.customer(customer)).spent).toEqual({ usd: 0.002, tokens: 600, unconfirmed_usd: 0 });
  expect(await shop.list(`/v1/usage?batch_id=${batch.id}`)).toMatchObject([
    { unconfirmed_usd: 0, written_off_usd: batch.spent.usd },
  ]);
});

test('a new amount from the command line keeps the period', async () => {
  await shop.setBudget('monthly', { usd: 5, per: 'month' });
  await stipend('shop', 'customer', 'monthly', '--budget', '6');
  expect((await shop.customer('monthly')).budget).toEqual({ usd: 6, per: 'month' });
});

async function stipend(key: string, ...args: string[]) {
  const started = spawnStipend(args, { env: { STIPEND_URL: pool.url, STIPEND_API_KEY: secretOf(key) } });
  expect(await started.exited, started.stderr()).toBe(0);
  return { stdout: started.stdout(), stderr: started.stderr() };
}

test('the commands set a budget and show the history', async () => {
  const [set, report] = await Promise.all([
    stipend('admin', 'customer', 'bulk', '--key', 'shop', '--budget', '50', '--per', 'month'),
    stipend('shop', 'usage', '--customer', 'bulk', '--group-by', 'day,tool'),
  ]);
  expect(set.stdout).toMatch(/\$50.00 a month\n.*\$0.012 this month/);
  expect(report.stdout).toMatch(/2032-02-25 +- +6 +3,000 +0 +600 +\$0.012000 .*\nTotal +6 /);
});

test('paused work that has left Redis with its customer goes on after a raise, a new day or a new default', async () => {
  const [raised, nextDay] = await Promise.all([plans.runUntilPaused('raised'), plans.runUntilPaused('daily')]);
  await calendar.moveTo('2032-02-25T13:00Z', processes);
  await noCustomerInRedis();
  await plans.setBudget('raised', { usd: 1 });
  await plans.completed(raised);

  await calendar.moveTo('2032-02-26T00:00:01Z', processes);
  await plans.completed(nextDay);
  expect((await plans.customer('daily')).spent.usd).toBe(0.002);

  const newDefault = await plans.runUntilPaused('daily');
  await calendar.moveTo('2032-02-26T01:00Z', processes);
  await noCustomerInRedis();
  await pool.api.stop('SIGKILL');
  const file = join(pool.cwd, 'stipend.yaml');
  const keys = KEYS.map(({ name, key }) => ({ name, key }));
  writeFileSync(file, stringify({ ...parse(readFileSync(file, 'utf8')), keys, customer_budget: { usd: 1 } }));
  processes = [await pool.add('up', { PORT: String(pool.api.port) })];
  await plans.completed(newDefault);
  expect(await plans.customer('daily')).toMatchObject({ budget: { usd: 1 }, spent: { usd: 0.01 } });
});
