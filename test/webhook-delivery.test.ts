import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { resolve } from 'node:path';
import { Queue } from 'bullmq';
import { pino } from 'pino';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { isPublicAddress, refuseWebhookUrl } from '../src/shared/domain/webhook-address.js';
import { startWebhooks } from '../src/worker/webhooks/webhooks.js';
import { freePort, startProcess } from './support/processes.js';
import { startRedis, type TestRedis } from './support/redis.js';
import { until } from './support/until.js';

// Every name leads to loopback, as a name that its owner points inwards would.
vi.mock('node:dns', () => ({
  lookup: (_name, _options, done) => setImmediate(done, null, [{ address: '127.0.0.1', family: 4 }]),
}));

const secret = `whsec_${Buffer.from('a key for these tests only').toString('base64')}`;
const LOOPBACK = { secret, allow_hosts: ['127.0.0.1'] };
const PAYLOAD = { type: 'job.finished', timestamp: '2026-01-01T00:00:00.000Z', data: { output: 'Café' } };
const hook = (id, url) => ({ id, url, ...PAYLOAD });

describe('the address guard', () => {
  test.each(['8.8.8.8', '2606:4700::1111', '::ffff:8.8.8.8'])('counts %s as public', (ip) => {
    expect(isPublicAddress(ip)).toBe(true);
  });

  test.each([
    ...['127.0.0.1', '0.0.0.0', '10.1.2.3', '172.16.0.1', '192.168.0.1', '169.254.1.1', '100.64.0.1', '224.0.0.1'],
    ...['::', '::1', 'fe80::1', 'fd00::1', 'fec0::1', '::ffff:10.0.0.1', '::7f00:1', '64:ff9b::a00:1', '2002:a00:1::'],
    'no address',
  ])('does not count %s as public', (ip) => {
    expect(isPublicAddress(ip)).toBe(false);
  });

  test.each([
    ['https://example.com/', { secret: undefined, allow_hosts: [] }, 'webhooks.secret'],
    ['https://me:pw@example.com/', LOOPBACK, 'user or password'],
    ['http://LOCALHOST./', LOOPBACK, 'allow_hosts'],
    ['http://app.localhost/', LOOPBACK, 'allow_hosts'],
    ['http://0xa.1/', LOOPBACK, '10.0.0.1 is not a public'],
    ['http://[::1]/', LOOPBACK, 'allow_hosts'],
    ['http://10.0.0.1:81/', { secret, allow_hosts: ['10.0.0.1:80'] }, 'allow_hosts'],
  ])('refuses %s at submission', (url, settings, message) => {
    expect(() => refuseWebhookUrl(url, settings)).toThrow(
      expect.objectContaining({ status: 400, param: 'webhook_url', message: expect.stringContaining(message) }),
    );
  });

  test.each(['https://example.com/', 'http://localhost:9/', 'http://[::1]/', 'http://10.0.0.1/'])(
    'accepts %s',
    (url) => {
      expect(() => refuseWebhookUrl(url, { secret, allow_hosts: ['LocalHost', '::1', '10.0.0.1:80'] })).not.toThrow();
    },
  );
});

describe('delivery', () => {
  let redis: TestRedis;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());

  function start(webhooks = LOOPBACK) {
    const setup = { connection: redis.client, prefix: randomUUID() };
    const service = startWebhooks({ ...setup, config: { webhooks }, log: pino({ level: 'silent' }) });
    const queue = new Queue('webhooks', setup);
    onTestFinished(async () => void (await Promise.all([service.close(), queue.close()])));
    return { ...service, queue, prefix: setup.prefix };
  }

  /** `answer` gives the status for the nth request, or nothing to leave it hanging. */
  async function receiver(answer = (_nth): number | undefined => 204, wantedPort = 0) {
    const received = [];
    const server = createServer(async (req, res) => {
      const body = Buffer.concat(await req.toArray());
      const payload = new Webhook(secret).verify(body, req.headers);
      const status = answer(received.push({ id: req.headers['webhook-id'], path: req.url, payload }));
      if (status) res.writeHead(status, { location: '/elsewhere' }).end();
    });
    await once(server.listen(wantedPort, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const { port } = server.address();
    return { received, port, url: `http://127.0.0.1:${port}/hook` };
  }

  test('sends a hook once, signed, however often it is enqueued', async () => {
    const { enqueue, queue } = start();
    const { url, received } = await receiver();
    await enqueue([hook('a', url), hook('a', url)]);
    await until(() => queue.getCompletedCount());
    await enqueue([hook('a', url), hook('b', url)]);
    await until(async () => (await queue.getCompletedCount()) === 2);
    expect(received).toEqual(['a', 'b'].map((id) => ({ id, path: '/hook', payload: PAYLOAD })));
  });

  test('tries again after a redirect, which it does not follow', async () => {
    const { enqueue, queue } = start();
    const { url, received } = await receiver((nth) => (nth === 1 ? 307 : 200));
    await enqueue([hook('a', url)]);
    await until(() => queue.getCompletedCount());
    expect(received.map(({ path }) => path)).toEqual(['/hook', '/hook']);
  });

  test('gives up after a day, or when the receiver says that it is gone', async () => {
    const { enqueue, queue } = start();
    const [failing, gone] = [await receiver(() => 500), await receiver(() => 410)];
    await enqueue([hook('gone', gone.url)]);
    vi.spyOn(Date, 'now').mockReturnValue(Date.now() - 24 * 3_600_000);
    await enqueue([hook('old', failing.url)]).finally(() => vi.restoreAllMocks());
    await until(async () => (await queue.getFailedCount()) === 2);
    expect(gone.received).toHaveLength(1);
  });

  test('connects to no private address, however it is written', async () => {
    const { enqueue, queue } = start({ secret, allow_hosts: [] });
    const { port, received } = await receiver();
    const hosts = ['127.0.0.1', '2130706433', '[::ffff:127.0.0.1]', 'localhost', 'inwards.test'];
    await enqueue(hosts.map((host, index) => hook(`h${index}`, `http://${host}:${port}/`)));
    await until(async () => (await queue.getFailedCount()) === hosts.length);
    expect((await queue.getFailed()).map((job) => job.failedReason)).toEqual(
      hosts.map(() => expect.stringContaining('not public')),
    );
    expect(received).toEqual([]);
  });

  test('lets others pass a receiver that hangs', async () => {
    const { enqueue, queue } = start();
    const [slow, quick] = [await receiver(() => undefined), await receiver()];
    await enqueue([...Array.from({ length: 300 }, (_, index) => hook(`s${index}`, slow.url)), hook('q', quick.url)]);
    await until(() => queue.getCompletedCount());
    expect(quick.received).toHaveLength(1);
    expect(slow.received.length).toBeLessThanOrEqual(16);
  });

  test('arrives although its receiver was down and two workers were killed while sending it', async () => {
    const { enqueue, queue, prefix } = start({ secret: undefined, allow_hosts: [] });
    const setup = JSON.stringify({ url: redis.url, prefix, config: { webhooks: LOOPBACK } });
    const startWorker = () => startProcess(process.execPath, [resolve('test/fixtures/webhook-worker.mjs'), setup], {});
    let worker = startWorker();
    onTestFinished(async () => void (await worker.stop('SIGKILL')));

    const port = await freePort();
    await enqueue([hook('a', `http://127.0.0.1:${port}/hook`)]);
    await until(() => queue.getDelayedCount());
    const { received } = await receiver((nth) => (nth > 2 ? 200 : undefined), port);
    for (const attempts of [1, 2]) {
      await until(() => received.length === attempts);
      await worker.stop('SIGKILL');
      worker = startWorker();
    }
    await until(() => queue.getCompletedCount());
    expect(received.map(({ id }) => id)).toEqual(['a', 'a', 'a']);
  });
});
