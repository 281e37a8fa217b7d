import { Webhook } from 'standardwebhooks';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { callsOnce, startEndpoint, workOn } from './support/jobs.js';
import { startPool, takesTurns } from './support/pool.js';
import { until } from './support/until.js';

const secret = `whsec_${Buffer.from('a key for these tests only').toString('base64')}`;
const receiver = await startEndpoint();
const pool = await startPool({
  workers: 1,
  config: {
    webhooks: { secret, allow_hosts: ['127.0.0.1'] },
    tools: { refund: { http: `${receiver.url}/refund`, approval: true }, clerk: { agent: 'clerk' } },
    agents: { clerk: { tools: ['refund'] } },
  },
});
const { run, start, runBatch, resume, answer } = workOn(pool);
afterAll(() => Promise.all([pool.stop(), receiver.close()]));

/** The verified payloads at a path, oldest event first, once there are this many. */
async function hooksAt(path, count, endpoint = receiver) {
  const arrived = () => endpoint.requests.filter((request) => request.path === path);
  await until(() => arrived().length >= count);
  return arrived()
    .map(({ body, headers }) => new Webhook(secret).verify(body, headers))
    .sort((a, b) => a.timestamp.localeCompare(b.timestamp));
}

test.each(['refund', 'clerk'])('a backend approves a call from its webhook, through the tool %s', async (name) => {
  pool.standIn.reset((call) =>
    callsOnce({ name: call.body.tools[0].function.name, arguments: { task: 'Refund.' } })(call),
  );
  const job = await start({ tools: [name], webhook_url: `${receiver.url}/for-${name}`, metadata: { order: 7 } });
  const [waiting] = await hooksAt(`/for-${name}`, 1);
  expect(waiting).toMatchObject({ type: 'job.waiting', data: { id: job.id, metadata: { order: 7 } } });
  await answer(job, { tool_call_id: waiting.data.pending_tool_calls[0].id, approve: true });
  expect(await hooksAt(`/for-${name}`, 2)).toMatchObject([
    { type: 'job.waiting' },
    { type: 'job.finished', data: { status: 'completed', output: expect.stringContaining('found') } },
  ]);
});

test('a batch and its row each tell of a pause and of their end', async () => {
  pool.standIn.reset(takesTurns(1));
  const jobs = [{ prompt: 'Go.', webhook_url: `${receiver.url}/row` }];
  const batch = await runBatch(1, { jobs, budget: { usd: 0.001 }, webhook_url: `${receiver.url}/batch` });
  await Promise.all([hooksAt('/row', 1), hooksAt('/batch', 1)]);
  await resume(batch, { budget: { usd: 1 } });
  const detail = expect.stringContaining('budget of $0.001');
  expect(await hooksAt('/row', 2)).toMatchObject([{ type: 'job.paused', data: { detail } }, { type: 'job.finished' }]);
  expect(await hooksAt('/batch', 2)).toMatchObject([
    { type: 'batch.paused', data: { detail } },
    { type: 'batch.finished', data: { id: batch.id, counts: { completed: 1 } } },
  ]);
});

test('a webhook arrives although its receiver was down and the worker was killed', async () => {
  const down = await startEndpoint();
  onTestFinished(down.close);
  down.reset(() => 503);
  pool.standIn.reset(takesTurns(1));
  const job = await run({ webhook_url: `${down.url}/late` });
  const refused = await until(() => down.requests[0]);
  await pool.workers[0].stop('SIGKILL');
  down.reset();
  await pool.add('worker');
  expect(await hooksAt('/late', 1, down)).toMatchObject([{ type: 'job.finished', data: { id: job.id } }]);
  expect(down.requests[0].headers['webhook-id']).toBe(refused.headers['webhook-id']);
});

test('a webhook arrives although its receiver was down and Redis came back empty', async () => {
  const down = await startEndpoint();
  onTestFinished(down.close);
  down.reset(() => 503);
  pool.standIn.reset(takesTurns(1));
  // PostgreSQL could not store this address as it is written.
  const job = await run({ webhook_url: `${down.url}/af\0ter` });
  const refused = await until(() => down.requests[0]);
  await pool.redis.restartEmpty();
  down.reset();
  expect(await hooksAt('/af%00ter', 1, down)).toMatchObject([{ type: 'job.finished', data: { id: job.id } }]);
  expect(down.requests[0].headers['webhook-id']).toBe(refused.headers['webhook-id']);
});
