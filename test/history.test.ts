import { afterAll, test } from 'vitest';
import { USAGE_GROUPS } from '../src/shared/domain/history.js';
import { calendarFrom } from './support/calendar.js';
import { DATABASES, query } from './support/database.js';
import { httpClient } from './support/http.js';
import { never, startEndpoint, workOn } from './support/jobs.js';
import { MODEL, startPool, takesTurns } from './support/pool.js';
import { until } from './support/until.js';

const secretOf = (name: string) => `${name}-key-0123456789`;
const nanos = (usd: number) => Math.round(usd * 1e9);
const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
const FEE_USD = 0.000123457;
const tool = await startEndpoint();
afterAll(tool.close);
const ODD = 'b/\0ü';

/** A prompt is a JSON list: what the job does, its key and its customer. Every call has tokens of its own. */
function reply(call, number: number) {
  const [what, ...payers] = JSON.parse(call.prompt);
  const tokens = { inputTokens: 300 + number, cachedTokens: number, outputTokens: 1 + (number % 90) };
  const task = JSON.stringify(['answers', ...payers]);
  const toolCalls = [{ name: 'expert', arguments: { task } }, { name: 'search' }];
  if (what === 'is silent') return { noUsage: true, billed: false };
  return takesTurns(1, { ...tokens, ...(what === 'delegates' && call.turn === 1 && { toolCalls }) })(call);
}

test.concurrent.for(DATABASES)(
  'on %s, the history adds up to the bill whatever happens',
  { timeout: 120_000 },
  async (database, { expect, onTestFinished }) => {
    const calendar = calendarFrom('2032-01-31T12:00Z');
    const pool = await startPool({
      database,
      env: { STIPEND_API_KEY: secretOf('admin'), ...calendar.env },
      provider: { input_margin_tokens: 500 },
      config: {
        keys: ['shop', 'rival'].map((name) => ({ name, key: secretOf(name) })),
        customer_budget: { usd: 5, per: 'month' },
        tools: { expert: { agent: 'expert' }, search: { http: tool.url, usd_per_call: FEE_USD } },
        agents: { expert: { tools: [] } },
        defaults: { max_output_tokens: 100, tools: ['expert', 'search'] },
      },
    });
    onTestFinished(pool.stop);
    let server = pool.api;
    let day = '2032-01-31';
    /** What the provider and the tool have answered. */
    const bill = [];
    function answer(call) {
      const [what, key, customer] = JSON.parse(call.prompt);
      const given = reply(call, pool.standIn.callCount);
      const line = { day, key, customer, model: null, tool: null };
      if (what !== 'is silent') bill.push({ ...line, model: MODEL, cost: () => call.billNanos });
      if (given.toolCalls) bill.push({ ...line, tool: 'search', cost: () => nanos(FEE_USD) });
      return given;
    }
    pool.standIn.reply = answer;

    const as = (key: string) => workOn(httpClient(pool.url, secretOf(key)));
    const jobOf = (...parts) => ({ prompt: JSON.stringify(parts) });
    const single = (what, key, customer) => ({ ...jobOf(what, key, customer ?? null), customer });
    const list = async (path: string) => (await pool.get(path)).body.data;
    const customer = async (id: string, key = 'shop') =>
      (await pool.get(`/v1/customers/${encodeURIComponent(id)}?key=${key}`)).body;

    // January: sub-agents, fees, replies without usage, and a crash with two calls in flight.
    const jobs = ['delegates', 'is silent', 'is silent', 'answers'].map((what) => jobOf(what, 'shop', 'a'));
    const [batch, parent] = await Promise.all([
      as('shop').runBatch(0, { jobs, customer: 'a' }),
      as('shop').run(single('delegates', 'shop', ODD)),
      as('rival').run(single('delegates', 'rival', 'a')),
      as('rival').run(single('answers', 'rival', undefined)),
    ]);
    const callsBefore = pool.standIn.callCount;
    pool.standIn.reply = () => never;
    const crashed = await Promise.all(['a', ODD].map((id) => as('shop').start(single('answers', 'shop', id))));
    await pool.standIn.waitForCalls(callsBefore + 2);
    await server.stop('SIGKILL');
    pool.standIn.reply = answer;
    server = await pool.add('up', { PORT: String(pool.api.port) });
    const [survivor] = await Promise.all(crashed.map(as('admin').atRest));

    const calls = await list(`/v1/jobs/${parent.id}/calls`);
    const modelCall = { model: MODEL, service_tier: 'default', request_id: expect.any(String), confirmed: true };
    expect(calls.filter(({ model }) => model)).toMatchObject([modelCall, modelCall, modelCall]);
    expect(calls.filter(({ tool }) => tool)).toMatchObject([{ tool: 'search', cost_usd: FEE_USD }]);
    expect(sum(calls, (call) => nanos(call.cost_usd))).toBe(nanos(parent.spent.usd));
    const delegated = calls.filter(({ job_id }) => job_id !== parent.id);
    expect(await list(`/v1/jobs/${delegated[0].job_id}/calls`)).toEqual(delegated);
    expect((await as('admin').read({ id: delegated[0].job_id })).customer).toBe(ODD);
    expect(await list(`/v1/jobs/${survivor.id}/calls`)).toMatchObject([
      { confirmed: false, cost_usd: survivor.spent.unconfirmed_usd },
      { confirmed: true, cost_usd: survivor.usage.cost_usd },
    ]);
    const charged = nanos((await pool.get('/v1/pool')).body.spent.unconfirmed_usd);
    expect(charged).toBeGreaterThan(nanos(batch.spent.unconfirmed_usd));

    // February: a retry, a write-off that belongs to January, and deletions.
    day = '2032-02-01';
    await calendar.moveTo(`${day}T00:00:01Z`, [server]);
    const rows = await list(`/v1/jobs?batch_id=${batch.id}`);
    await as('shop').resume(rows[3], { prompt: 'More.' });
    await pool.post(`/v1/batches/${batch.id}/retry?wait=40`, {
      stop_reasons: ['end_turn'],
      overrides: jobOf('answers', 'shop', 'a'),
    });
    const writtenOff = 1_234_567;
    expect((await pool.post(`/v1/batches/${batch.id}/write_off`, { usd: writtenOff / 1e9 })).status).toBe(200);
    await pool.delete(`/v1/jobs/${rows[0].id}`);
    expect(await list(`/v1/jobs/${rows[0].id}/calls`)).toEqual([]);
    await pool.delete(`/v1/jobs/${parent.id}`);

    async function expectHistoryToMatchBill() {
      const groupings = [[], ...USAGE_GROUPS.map((group) => [group]), ['key', 'customer'], USAGE_GROUPS];
      for (const groups of groupings) {
        const lines = await list(`/v1/usage?group_by=${groups}`);
        const total = (name: string, of = lines) => sum(of, (line) => nanos(line[name]));
        expect([total('unconfirmed_usd'), total('written_off_usd')]).toEqual([charged - writtenOff, writtenOff]);
        expect(total('cost_usd')).toBe(sum(bill, (item) => item.cost()));
        const alike = (line) => (other) => groups.every((group) => !(group in bill[0]) || other[group] === line[group]);
        for (const line of lines)
          expect(total('cost_usd', lines.filter(alike(line)))).toBe(
            sum(bill.filter(alike(line)), (item) => item.cost()),
          );
      }
    }
    await expectHistoryToMatchBill();
    const february = sum(bill, (item) => (item.day === day ? item.cost() : 0));
    expect(await list('/v1/usage?from=2032-02-01&to=2032-02-29')).toMatchObject([
      { cost_usd: february / 1e9, unconfirmed_usd: 0 },
    ]);
    // Reports are put together from whole months and the days around them.
    for (const [from, to] of [
      ['01-01', '01-30'],
      ['01-01', '01-31'],
      ['01-31', '02-01'],
      ['01-15', '02-29'],
      ['01-01', '02-01'],
      ['02-02', '03-31'],
    ]) {
      const lines = await list(`/v1/usage?from=2032-${from}&to=2032-${to}&group_by=customer`);
      const billed = bill.filter((item) => item.day >= `2032-${from}` && item.day <= `2032-${to}`);
      expect(sum(lines, (line) => nanos(line.cost_usd))).toBe(sum(billed, (item) => item.cost()));
    }
    expect(await list('/v1/usage?to=2032-01-31&group_by=day')).toMatchObject([{ written_off_usd: writtenOff / 1e9 }]);
    expect((await customer('a')).spent).toMatchObject({ usd: february / 1e9, unconfirmed_usd: 0 });

    // Redis is lost while a customer has an open batch there, and another has a paused job.
    const trial = await as('shop').runBatch(0, { jobs: [jobs[3], jobs[3]], first: 1, customer: 'a' });
    await pool.put('/v1/customers/a?key=rival', { budget: { usd: 0.0001 } });
    const paused = await as('rival').run(single('answers', 'rival', 'a'));
    const before = await list('/v1/customers');
    await pool.redis.client.flushall();
    await until(
      async () => (await pool.get('/readyz')).status === 200 && (await pool.redis.client.exists('{stipend}:feed')),
    );
    expect(await list('/v1/customers')).toEqual(before);
    await as('shop').resume(trial);
    await as('shop').resume(trial);
    await pool.put('/v1/customers/a?key=rival', { budget: { usd: 1 } });
    await as('rival').when(paused, ({ status }) => status === 'completed');
    await as('shop').when(trial, ({ status }) => status === 'finished');

    // March: retention has taken all the work, and Redis has no customer.
    await calendar.moveTo('2032-03-20T00:00Z', [server]);
    await until(async () => (await query(pool.databaseUrl, 'select id from jobs')).length === 0);
    expect(await query(pool.databaseUrl, 'select * from calls')).toEqual([]);
    await until(async () => (await pool.redis.client.keys('*customer:*')).length === 0);
    await expectHistoryToMatchBill();
    const ofRival = sum(bill, (item) => (item.key === 'rival' && item.customer === 'a' ? item.cost() : 0));
    expect(nanos((await customer('a', 'rival')).spent.usd)).toBe(ofRival);
  },
);
