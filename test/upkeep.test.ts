import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { JOB_QUEUE } from '../src/shared/queue/dispatcher.js';
import { keys, QUEUE_PREFIX } from '../src/shared/store/keys.js';
import { Store } from '../src/shared/store/store.js';
import { type Pool, startPool } from './support/pool.js';
import { until } from './support/until.js';

const DAY_MS = 86_400_000;
const ASK = { type: 'function', function: { name: 'ask', parameters: { type: 'object' } } };

let pool: Pool;
let doomed: string;
let survivor: string;

/** Claims a job as workers would that each died at once. Killing that many would take minutes of waiting. */
async function submitAndDie(times: number) {
  const { body: job } = await pool.post('/v1/jobs', { prompt: `Died ${times} times.` });
  const connection = new Redis(pool.redis.url, { maxRetriesPerRequest: null });
  const worker = new Worker(JOB_QUEUE, null, { connection, prefix: QUEUE_PREFIX });
  const store = new Store(connection);
  for (let death = 1; death <= times; death++) {
    const token = `dead-${death}`;
    const entry = await until(() => worker.getNextJob(token));
    await store.run('claim', { job: job.id, wake: entry.data.wake, attempt: entry.attemptsStarted, token });
    await (death < times ? entry.moveToWait(token) : entry.moveToDelayed(Date.now() + DAY_MS, token));
  }
  await worker.close();
  connection.disconnect();
  return job.id as string;
}

beforeAll(async () => {
  pool = await startPool({
    workers: 0,
    config: { agents: { expert: {} }, tools: { expert: { agent: 'expert', description: 'Knows.' } } },
    standIn: {
      reply: ({ prompt, turn }) =>
        turn === 1 && /^(ask|expert)$/.test(prompt)
          ? { toolCalls: [{ name: prompt, arguments: { task: 'Help.' } }] }
          : {},
    },
  });
  doomed = await submitAndDie(20);
  survivor = await submitAndDie(19);
  const queue = new Queue(JOB_QUEUE, { connection: pool.redis.client, prefix: QUEUE_PREFIX });
  await queue.promoteJobs();
  await pool.add('worker');
});
afterAll(() => pool.stop());

/** Makes an entry of an index older, in place of waiting for days. */
async function age(index: string, id: string, days: number) {
  expect(await pool.redis.client.zadd(index, 'XX', 'CH', Date.now() - days * DAY_MS, id)).toBe(1);
}

test('the twentieth takeover without a stored step fails the job, and the nineteenth does not', async () => {
  expect((await pool.get(`/v1/jobs/${doomed}?wait=30`)).body).toMatchObject({
    status: 'failed',
    error: { code: 'too_many_takeovers' },
  });
  expect((await pool.get(`/v1/jobs/${survivor}?wait=30`)).body.status).toBe('completed');
  expect(pool.standIn.calls.map((call) => call.prompt)).toEqual(['Died 19 times.']);
});

test('work is removed whole after seven days, and not before', async () => {
  const delegating = { prompt: 'expert', tools: ['expert'] };
  const { body: recent } = await pool.post('/v1/jobs?wait=30', delegating);
  const stored = async () =>
    (await pool.redis.client.keys('*'))
      .filter((key) => /:(job|batch|idempotency)[_:]/.test(key) && !key.startsWith(QUEUE_PREFIX))
      .sort();
  const before = await stored();
  const { body: job } = await pool.post('/v1/jobs?wait=30', delegating, { 'idempotency-key': 'job' });
  const { body: batch } = await pool.post(
    '/v1/batches?wait=30',
    { jobs: [delegating, { prompt: 'Hi.' }] },
    { 'idempotency-key': 'batch' },
  );
  expect([job.usage.tool_calls, batch.counts.completed]).toEqual([1, 2]);

  await age(keys.ended, recent.id, 6.9);
  await age(keys.ended, job.id, 7.1);
  await age(keys.ended, batch.id, 7.1);
  await until(async () => (await stored()).length <= before.length);
  expect(await stored()).toEqual(before);
  expect((await pool.get(`/v1/batches/${batch.id}`)).status).toBe(404);
});

test('work that is left waiting or paused for 30 days is cancelled', async () => {
  const { body: job } = await pool.post('/v1/jobs?wait=30', { prompt: 'ask', tools: [ASK] });
  const { body: batch } = await pool.post('/v1/batches?wait=30', {
    jobs: [{ prompt: 'a' }, { prompt: 'b' }],
    first: 1,
  });
  await age(keys.idle, job.id, 30.1);
  await age(keys.idle, batch.id, 30.1);
  for (const path of [`/v1/jobs/${job.id}`, `/v1/batches/${batch.id}`]) {
    await until(async () => (await pool.get(path)).body.status === 'cancelled');
    expect((await pool.get(path)).body.detail).toContain('30 days');
  }
});
