import { describe, type TestContext, test } from 'vitest';
import { checkAftermath } from './support/crashes/aftermath.js';
import { PATIENCE, startNight, TURNS } from './support/crashes/night.js';
import { until } from './support/until.js';

async function begin({ onTestFinished }: TestContext) {
  const night = await startNight();
  onTestFinished(night.stop);
  return night;
}

// A takeover is ten seconds of waiting, so each scenario has a pool of its own and they run side by side.
describe.concurrent('in the middle of a batch', { timeout: 150_000 }, () => {
  test('kill -9 of the worker, three times', async (context) => {
    const night = await begin(context);
    let [worker] = night.workers;
    for (let crash = 0; crash < 3; crash++) {
      await night.strike(() => worker?.stop('SIGKILL'));
      worker = await night.addWorker();
    }
    const { batch, repeatedCalls } = await checkAftermath(night, { crashes: 3 });
    context.expect(repeatedCalls).toBeGreaterThanOrEqual(3);
    context.expect(batch.usage.unconfirmed_calls).toBeGreaterThanOrEqual(repeatedCalls);
  });

  test('a frozen worker is taken over, and on waking only corrects what it was charged', async (context) => {
    const night = await begin(context);
    const [frozen] = night.workers;
    await night.strike(() => frozen?.signal('SIGSTOP'));
    await night.addWorker();
    await until(async () => (await night.tend())?.usage.unconfirmed_calls > 0, PATIENCE);
    frozen?.signal('SIGCONT');
    await night.finish();
    await until(async () => (await night.tend())?.usage.unconfirmed_calls === 0, PATIENCE);
    const { bill, spent } = await checkAftermath(night, { crashes: 1 });
    context.expect(spent).toBe(bill);
  });

  test('cut connections and lost replies from Redis count nothing twice', async (context) => {
    const night = await begin(context);
    await night.strike(night.proxy.cutAll, 10);
    // A model's hold, a tool's hold, a settlement, a claim, an ending and a dispatch.
    for (const request of ['is_model', 'tool:send', 'used', 'attempt', 'ending', 'appetite']) {
      const lost = night.proxy.loseReplyTo(request).then((client) => client.resetAndDestroy());
      await night.strike(() => lost, 25);
    }
    const { bill, spent } = await checkAftermath(night, { crashes: 0 });
    context.expect(spent).toBe(bill);

    // A hold whose reply is lost while its job is cancelled was never used, and costs nothing.
    const lost = night.proxy.loseReplyTo('is_model');
    const path = `/v1/jobs/${(await night.post('/v1/jobs', { prompt: 'Never sent.' })).body.id}`;
    const silent = await lost;
    await night.post(`${path}/cancel`);
    const heldUsd = async () => (await night.get('/v1/pool')).body.held.usd;
    context.expect(await heldUsd()).toBeGreaterThan(0);
    silent.resetAndDestroy();
    await until(async () => (await heldUsd()) === 0 && (await night.get(path)).body.spent.usd === 0);
    context.expect(night.billNanos()).toBe(bill);
  });

  test('kill -9 of Redis loses nothing', async (context) => {
    const night = await begin(context);
    await night.strike(night.redis.restart);
    await night.strike(night.redis.restart);
    const { bill, spent } = await checkAftermath(night, { crashes: 0 });
    context.expect(spent).toBe(bill);
  });

  test('a lone worker that sleeps through its locks goes on without paying again', async (context) => {
    const night = await begin(context);
    const [worker] = night.workers;
    const locks = () => night.redis.client.keys('*:bull:jobs:*:lock');
    await night.strike(async () => {
      worker?.signal('SIGSTOP');
      await until(async () => (await locks()).length === 0);
      worker?.signal('SIGCONT');
      const deliveries = async (lock: string) => night.redis.client.hget(lock.slice(0, -':lock'.length), 'ats');
      await until(async () => (await Promise.all((await locks()).map(deliveries))).includes('2'));
    });
    await checkAftermath(night, { crashes: 0 });
  });

  test('SIGTERM hands jobs on, and nothing is paid twice', async (context) => {
    const night = await begin(context);
    const [worker] = night.workers;
    await night.strike(async () => {
      worker?.signal('SIGTERM');
      await until(async () => (await worker?.get('/readyz'))?.status === 503);
    });
    context.expect(await worker?.exited).toBe(0);
    context.expect((await night.tend()).counts.running).toBe(0);
    await night.addWorker();
    const { bill, spent } = await checkAftermath(night, { crashes: 0 });
    context.expect(spent).toBe(bill);
  });

  test('a Redis that fills up refuses new work, and still stores the replies that were paid for', async (context) => {
    const night = await begin(context);
    const { client } = night.redis;
    await night.strike(async () => {
      // Made inside Redis. If it were sent, buffers of the same size would be counted, and then freed.
      await client.setrange('ballast', 40_000_000, 'x');
      const info = await client.info('memory');
      const stat = (name: string) => Number(new RegExp(`${name}:(\\d+)`).exec(info)?.[1]);
      const used = stat('used_memory') - stat('mem_not_counted_for_evict');
      await client.config('SET', 'maxmemory', Math.round(used / 0.9));
      const refusal = await night.post('/v1/jobs', { prompt: 'One more.' });
      context
        .expect([refusal.status, refusal.body.error.message])
        .toEqual([503, context.expect.stringContaining('maxmemory')]);
    });
    await night.strike(() => client.config('SET', 'maxmemory', 1));
    await until(async () => {
      const { usage, held } = await night.tend();
      return held.usd === 0 && usage.turns === night.standIn.callCount;
    });
    context.expect(night.standIn.callCount).toBeLessThan(night.rows * TURNS);

    await client.config('SET', 'maxmemory', 0);
    const { bill, spent } = await checkAftermath(night, { crashes: 0 });
    context.expect(spent).toBe(bill);
  });

  test('kill -9 of an API between storing and enqueueing', async (context) => {
    const night = await begin(context);
    await checkAftermath(night, { crashes: 0 });

    const request = [
      '/v1/jobs?wait=60',
      { prompt: 'Single.', model: 'demo:agent', tools: [] },
      { 'idempotency-key': 'once' },
    ] as const;
    const api = await night.add('api', { REDIS_URL: night.proxy.url });
    const killed = night.proxy.loseReplyTo('deadline').then(() => api.stop('SIGKILL'));
    await context.expect(api.post(...request)).rejects.toThrow();
    await killed;
    const newest = async () => (await night.get('/v1/jobs?limit=2')).body.data;
    await until(async () => (await newest())[0].status === 'completed');
    const { body: job } = await night.post(...request);
    context.expect(await newest()).toMatchObject([{ id: job.id }, { batch_id: context.expect.any(String) }]);
  });
});
