import { describe, expect, type TestContext, test } from 'vitest';
import { MODELS, startTierPool } from './support/batch-tier.js';
import { DATABASES, query } from './support/database.js';
import { never } from './support/jobs.js';
import type { BatchStep } from './support/stand-in-batches.js';
import { errorOf } from './support/stand-in-caching.js';
import { until } from './support/until.js';

async function begin({ onTestFinished }: TestContext, launch?: Parameters<typeof startTierPool>[0]) {
  const pool = await startTierPool(launch);
  onTestFinished(pool.stop);
  return pool;
}

const PATIENCE = { timeoutMs: 120_000 };
const atRest = (pool, work) =>
  until(async () => {
    const now = await pool.atRest(work);
    return !['queued', 'running'].includes(now.status) && now;
  }, PATIENCE);
const says = (body: object, text: string) => JSON.stringify(body).includes(text);

// A round is three seconds of waiting, so each test has a pool of its own and they run side by side.
describe.concurrent('the batch tier', { timeout: 150_000 }, () => {
  test('jobs with tools and sub-agents finish on each protocol at half price, and wait outside Redis', async (context) => {
    const pool = await begin(context, { database: DATABASES.at(-1), env: { STIPEND_CONCURRENCY: '2' } });
    pool.takeTurns(2);
    pool.standIn.batchApis.isStalled = true;
    const batches = await Promise.all(
      Object.values(MODELS).map((model) => pool.submit(model, 30, { budget: { usd: 500 } })),
    );
    const waiting = await pool.when(batches[0], ({ detail }) => detail?.startsWith('30 calls wait for a round'));
    expect([waiting.status, waiting.counts.queued, waiting.held.usd > 0]).toEqual(['running', 30, true]);
    await until(async () => (await pool.redis.client.keys('*}:job_*')).length === 0);
    const [row] = (await pool.get(`/v1/jobs?batch_id=${waiting.id}`)).body.data;
    expect(row).toMatchObject({
      status: 'queued',
      service_tier: 'batch',
      detail: expect.stringContaining("anthropic's batch API"),
    });

    pool.standIn.batchApis.isStalled = false;
    for (const batch of batches)
      expect(await atRest(pool, batch)).toMatchObject({ counts: { completed: 30 }, usage: { turns: 60 } });
    await pool.expectSettled();
    expect([pool.standIn.calls, pool.standIn.billNanos]).toEqual([180, pool.standIn.listNanos / 2]);
    const calls = (await pool.get(`/v1/jobs/${row.id}/calls`)).body.data;
    expect(calls).toMatchObject(
      Array(2).fill({ service_tier: 'batch', confirmed: true, request_id: expect.stringMatching(/^msg_/) }),
    );
  });

  test('a sub-agent waits for rounds too, and the demo model has the tier', async (context) => {
    const pool = await begin(context);
    pool.standIn.reset(() =>
      says(pool.standIn.last.body, '"ask"') && pool.standIn.calls === 0
        ? { tool: 'ask', input: { task: 'Help.' } }
        : {},
    );
    const parent = await pool.start({ model: MODELS.messages, tools: ['ask'], limits: { seconds: 3 } });
    expect(await atRest(pool, parent)).toMatchObject({ status: 'completed', usage: { tool_calls: 1, tool_errors: 0 } });
    expect(pool.standIn.batchApis.rounds).toEqual([1]);
    await pool.expectSettled();

    const [usual, cheap] = await Promise.all(
      ['default', 'batch'].map((service_tier) => pool.run({ model: 'demo:agent', service_tier })),
    );
    expect([cheap.output, cheap.spent.usd]).toEqual([usual.output, usual.spent.usd / 2]);
  });

  test.for(['messages', 'responses'])(
    'over %s, an expired or overloaded call goes again, and a bad one fails alone',
    async (api, context) => {
      const pool = await begin(context);
      const tries = new Map<string, number>();
      pool.standIn.batchApis.fate = (body) => {
        const row = /Row \d/.exec(JSON.stringify(body))?.[0] ?? '';
        const isFirst = tries.set(row, (tries.get(row) ?? 0) + 1).get(row) === 1;
        if (row === 'Row 0' && isFirst) return 'expired';
        if (row === 'Row 1' && isFirst) return [529, errorOf('overloaded_error', 'Overloaded')];
        if (row === 'Row 2') return [400, errorOf('invalid_request_error', 'The image is broken.')];
        if (row === 'Row 3' && body.model !== 'm') return [402, errorOf('billing_error', 'No credit.')];
      };
      const batch = await pool.submit(MODELS[api], 3);
      const lucky = await pool.start({
        model: MODELS[api],
        prompt: 'Row 3.',
        service_tier: 'batch',
        fallback_models: [MODELS.chat],
      });
      expect((await atRest(pool, batch)).counts).toMatchObject({ completed: 2, failed: 1 });
      expect((await pool.get(`/v1/jobs?batch_id=${batch.id}&status=failed`)).body.data[0].detail).toContain(
        'The image is broken.',
      );
      expect(await atRest(pool, lucky)).toMatchObject({ status: 'completed', answered_by: MODELS.chat });
      expect(Object.fromEntries(tries)).toEqual({ 'Row 0': 2, 'Row 1': 2, 'Row 2': 1, 'Row 3': 2 });
      await pool.expectSettled();
    },
  );

  test.for(['messages', 'responses'])(
    'over %s, cancel reaches the provider and books what it had done',
    async (api, context) => {
      const pool = await begin(context);
      const { batchApis } = pool.standIn;
      batchApis.isStalled = true;
      let mayPoll = false;
      batchApis.meddle = async (step) => void (step === 'collect' && (await until(() => mayPoll)));
      const batch = await pool.submit(MODELS[api], 10, { customer: 'c' });
      await until(() => [...batchApis.batches.values()].flatMap(({ lines }) => lines).length === 10);
      const cancelled = await pool.cancel(batch);
      expect([cancelled.counts.cancelled, cancelled.held.usd > 0]).toEqual([10, true]);
      expect((await pool.delete(`/v1/batches/${batch.id}`)).status).toBe(409);
      mayPoll = true;

      await pool.expectSettled();
      const booked = { spent: { usd: pool.standIn.billNanos / 1e9 }, held: { usd: 0 } };
      expect(pool.standIn.calls).toBe(batchApis.rounds.reduce((sum, calls) => sum + (calls >> 1), 0));
      expect([await pool.read(batch), (await pool.get('/v1/customers/c')).body]).toMatchObject([booked, booked]);
      expect((await pool.delete(`/v1/batches/${batch.id}`)).status).toBeLessThan(300);
    },
  );

  test('a refusal pauses the batch, a pause sends nothing, and a full queue makes rounds smaller', async (context) => {
    const pool = await begin(context);
    const { batchApis } = pool.standIn;
    batchApis.meddle = (step) => (step === 'create' ? [401, errorOf('authentication_error', 'Wrong key.')] : undefined);
    const batch = await pool.submit(MODELS.chat, 20);
    expect(await atRest(pool, batch)).toMatchObject({
      pause_reason: 'fault',
      detail: expect.stringContaining('Wrong key.'),
    });

    await pool.when(batch, ({ counts, held }) => counts.paused > 0 && counts.running === 0 && held.usd === 0);
    batchApis.meddle = (step) => (step === 'upload' ? [429, errorOf('rate_limit_error', 'Slow down.')] : undefined);
    await pool.post(`/v1/batches/${batch.id}/continue`, {});
    await pool.when(batch, ({ status, detail }) => status === 'running' && detail?.includes('Slow down.'));
    await pool.post(`/v1/batches/${batch.id}/pause`, {});
    await pool.when(batch, ({ status }) => status === 'paused');
    Object.assign(batchApis, { meddle: () => undefined });
    await pool.run({ model: MODELS.messages, service_tier: 'batch' });
    expect(batchApis.rounds).toEqual([1]);

    batchApis.queueLimit = 800;
    await pool.post(`/v1/batches/${batch.id}/continue`, {});
    expect((await atRest(pool, batch)).counts.completed).toBe(20);
    expect([batchApis.overflows > 0, pool.standIn.calls]).toEqual([true, 21]);
    await pool.expectSettled();
  });

  describe('one continue is enough after a refused round', () => {
    async function submitRefused(pool, rows: number, options = {}) {
      const { batchApis } = pool.standIn;
      batchApis.meddle = (step) => {
        if (step !== 'create') return undefined;
        batchApis.meddle = () => undefined;
        return [401, errorOf('authentication_error', 'Wrong key.')];
      };
      const batch = await pool.submit(MODELS.chat, rows, { defaults: { tools: [] }, ...options });
      expect((await atRest(pool, batch)).pause_reason).toBe('fault');
      return batch;
    }
    const ONE_SLOT = { env: { STIPEND_CONCURRENCY: '1' } };

    test('while its rows have yet to hear of the refusal', async (context) => {
      const pool = await begin(context, ONE_SLOT);
      const batch = await submitRefused(pool, 400);
      await pool.post(`/v1/batches/${batch.id}/continue`, {});
      expect((await atRest(pool, batch)).counts.completed).toBe(400);
      await pool.expectSettled();
    });

    test('when Redis has been emptied since, and the new calls are withdrawn before they are sent', async (context) => {
      const pool = await begin(context, ONE_SLOT);
      const { batchApis } = pool.standIn;
      for (const action of ['pause', 'continue']) await pool.post(`/v1/pool/${action}`, {});
      const batch = await submitRefused(pool, 20, { customer: 'c' });
      await until(
        async () => (await query(pool.databaseUrl, "select id from jobs where status = 'paused'")).length === 20,
      );
      await pool.redis.restartEmpty();
      await pool.when(batch, ({ detail }) => detail?.includes('Redis lost'));

      batchApis.meddle = (step) => (step === 'upload' ? [429, errorOf('rate_limit_error', 'Slow down.')] : undefined);
      await pool.post(`/v1/batches/${batch.id}/continue`, {});
      await pool.when(batch, ({ detail }) => detail?.startsWith('20 calls wait'));
      // Calls that have no cap cannot be sent under a budget.
      await pool.put('/v1/customers/c', { budget: { usd: 100 } });
      await until(async () => (await query(pool.databaseUrl, 'select id from deferred_calls where is_capped = 1'))[0]);
      batchApis.meddle = () => undefined;
      expect((await atRest(pool, batch)).counts.completed).toBe(20);
    });
  });

  test('a tight budget is not passed and buys finished jobs, also when Redis is lost with calls at the provider', async (context) => {
    const pool = await begin(context);
    const { batchApis } = pool.standIn;
    batchApis.isStalled = true;
    const batch = await pool.submit(MODELS.chat, 200, {
      budget: { usd: 0.02 },
      defaults: { tools: [], max_output_tokens: 100 },
    });
    await until(() => batchApis.batches.size > 0);
    const { held } = await pool.read(batch);
    await pool.redis.restartEmpty();
    await until(async () => (await pool.read(batch)).status === 'paused');
    expect([(await pool.read(batch)).held, (await pool.get('/v1/pool')).body.held]).toEqual([held, held]);

    batchApis.isStalled = false;
    await pool.post(`/v1/batches/${batch.id}/continue`, {});
    await pool.when(batch, ({ counts }) => counts.completed >= 40);
    await pool.cancel(batch);
    await pool.expectSettled();
    expect(pool.standIn.billNanos).toBeLessThanOrEqual(0.02e9);
  });

  test('calls that have not gone out free their holds at a pause, and meet a budget that comes later', async (context) => {
    const pool = await begin(context);
    pool.standIn.reset(() => ({ text: 'One\u2028line.', outputTokens: 20_000 }));
    const { batchApis } = pool.standIn;
    batchApis.meddle = (step) => (step === 'upload' ? [429, errorOf('rate_limit_error', 'Slow down.')] : undefined);
    const submit = (customer) => pool.submit(MODELS.chat, 4, { customer, defaults: { tools: [] } });
    const [paused, limited] = [await submit('paused'), await submit('limited')];
    for (const batch of [paused, limited]) await pool.when(batch, ({ detail }) => detail?.startsWith('4 calls wait'));
    await pool.post(`/v1/batches/${paused.id}/pause`, {});
    await pool.when(paused, ({ held, counts }) => held.usd === 0 && counts.paused === 4);
    await pool.put('/v1/customers/limited', { budget: { usd: 0.25 } });
    await until(
      async () => (await query(pool.databaseUrl, 'select id from deferred_calls where is_capped = 1')).length > 0,
    );
    batchApis.meddle = () => undefined;

    await pool.when(limited, ({ spent }) => spent.usd > 0);
    await pool.cancel(limited);
    await pool.expectSettled();
    // Without a cap, each would have cost $0.10.
    expect(pool.standIn.billNanos).toBeLessThanOrEqual(0.25e9);
  });

  test("rounds leave room in a customer's budget, and a few rows go ahead of the rest", async (context) => {
    const pool = await begin(context);
    const { batchApis } = pool.standIn;
    batchApis.isStalled = true;
    await pool.put('/v1/customers/c', { budget: { usd: 1 } });
    const defaults = { tools: [] };
    const [tight, ample] = [
      await pool.submit(MODELS.messages, 40, { customer: 'c', defaults }),
      await pool.submit(MODELS.chat, 400, { budget: { usd: 1000 }, defaults }),
    ];
    await until(() => new Set([...batchApis.batches.values()].map(({ endpoint }) => endpoint)).size === 2);
    expect((await pool.run({ model: MODELS.messages, customer: 'c', max_output_tokens: 15_000 })).status).toBe(
      'completed',
    );
    expect(Number.parseInt((await pool.read(ample)).detail, 10)).toBeLessThan(400);
    batchApis.isStalled = false;
    for (const batch of [tight, ample]) expect((await atRest(pool, batch)).counts.completed).toBe(batch.total);
    await pool.expectSettled();
  });

  const KILLS: [api: string, step: BatchStep, isDone: boolean][] = [
    ['responses', 'upload', true],
    ['responses', 'create', false],
    ['responses', 'create', true],
    ['messages', 'create', false],
    ['messages', 'create', true],
    ['messages', 'poll', true],
    ['responses', 'collect', true],
  ];
  test.for([KILLS.slice(0, 3), KILLS.slice(3)].map((kills) => ({ kills })))(
    'kill -9 at each step submits no call twice, and charges none as unconfirmed (%#)',
    async ({ kills }, context) => {
      const pool = await begin(context, { workers: 1, timeout_seconds: 3 });
      const { batchApis } = pool.standIn;
      let [worker] = pool.workers;
      const batches: object[] = [];
      for (const [api, step, isDone] of kills) {
        await new Promise((killed) => {
          batchApis.meddle = (at, done) => {
            if (at !== step || done !== isDone) return undefined;
            batchApis.meddle = () => undefined;
            killed(worker?.stop('SIGKILL'));
            return never;
          };
          pool.submit(MODELS[api], 5).then((batch) => batches.push(batch));
        });
        worker = await pool.add('worker');
        if (step !== 'create' || isDone) await atRest(pool, batches.at(-1));
      }
      for (const batch of batches) expect((await atRest(pool, batch)).counts.completed).toBe(5);
      await pool.expectSettled();
      expect(pool.standIn.calls).toBe(5 * kills.length);
    },
  );
});
