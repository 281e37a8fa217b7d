import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { resolve } from 'node:path';
import { Queue } from 'bullmq';
import { pino } from 'pino';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { parseJson } from '../src/shared/domain/json.js';
import { isPublicAddress, refuseWebhookUrl } from '../src/shared/domain/webhook-address.js';
import { startWebhooks } from '../src/worker/webhooks/webhooks.js';
import { freePort, startProcess } from './support/processes.js';
import { startProxy } from './support/proxy.js';
import { startRedis, type TestRedis } from './support/redis.js';
import { until } from './support/until.js';

// Every name leads to loopback, as a name that its owner points inwards would.
vi.mock('node:dns/promises', () => ({ lookup: async () => [{ address: '127.0.0.1', family: 4 }] }));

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

  function start(webhooks = LOOPBACK, { proxy = undefined, prefix = randomUUID() } = {}) {
    const setup = { connection: redis.client, prefix };
    const service = startWebhooks({ ...setup, config: { webhooks, proxy }, log: pino({ level: 'silent' }) });
    const queue = new Queue('webhooks', setup);
    onTestFinished(async () => void (await Promise.all([service.close(), queue.close()])));
    return { ...service, queue, prefix: setup.prefix };
  }

  /** `answer` gives the status for the nth request, or nothing to leave it hanging. */
  async function receiver(answer = (_nth): number | undefined => 204, wantedPort = 0, headers = () => ({})) {
    const [received, bodies, times] = [[], [], []];
    const server = createServer(async (req, res) => {
      const body = Buffer.concat(await req.toArray());
      const payload = new Webhook(secret).verify(body, req.headers);
      bodies.push(String(body));
      times.push(Date.now());
      const status = answer(received.push({ id: req.headers['webhook-id'], path: req.url, payload }));
      if (status) res.writeHead(status, { location: '/elsewhere', ...headers() }).end();
    });
    await once(server.listen(wantedPort, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const { port } = server.address();
    return { received, bodies, times, port, url: `http://127.0.0.1:${port}/hook` };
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

  test('keeps every digit of a long number', async () => {
    const { enqueue, queue } = start();
    const { url, bodies } = await receiver();
    await enqueue([{ ...hook('a', url), data: parseJson('{"id":7312045598811234561}') }]);
    await until(() => queue.getCompletedCount());
    expect(bodies[0]).toContain('"data":{"id":7312045598811234561}');
  });

  test('delivers an entry that holds the fields of its body', async () => {
    const { queue } = start();
    const { url, received } = await receiver();
    await queue.add(PAYLOAD.type, { url, ...PAYLOAD }, { jobId: 'a' });
    await until(() => queue.getCompletedCount());
    expect(received).toEqual([{ id: 'a', path: '/hook', payload: PAYLOAD }]);
  });

  test('tries for five days', async () => {
    const { enqueue, queue } = start();
    const { url } = await receiver(() => 500);
    for (const days of [4.9, 5]) {
      vi.spyOn(Date, 'now').mockReturnValue(Date.now() - days * 24 * 3_600_000);
      await enqueue([hook(`d${days}`, url)]).finally(() => vi.restoreAllMocks());
    }
    await until(async () => (await queue.getFailedCount()) && queue.getDelayedCount());
    expect((await queue.getFailed()).map(({ id }) => id)).toEqual(['d5']);
  });

  test.each([
    ['a Retry-After in seconds', 503, () => '120', 120],
    ['a Retry-After as a date', 500, () => new Date(Date.now() + 121_000).toUTCString(), 120],
    ['a Retry-After of a year', 429, () => '31536000', 24 * 3600],
    ['a 410', 410, () => '', 3600],
  ])('after %s, every worker holds back what is for that address alone', async (_, status, retryAfter, seconds) => {
    const first = start();
    const headers = () => ({ 'retry-after': retryAfter() });
    const { url, received, times } = await receiver((nth) => (nth === 1 ? status : 200), 0, headers);
    await first.enqueue([hook('a', url)]);
    await until(() => received.length);
    await first.close();

    const { enqueue, queue } = start(LOOPBACK, { prefix: first.prefix });
    await enqueue([hook('b', url), hook('c', `${url}?another`)]);
    await until(async () => (await queue.getCompletedCount()) && (await queue.getJobState('b')) === 'delayed');
    expect(received.map(({ id }) => id)).toEqual(['a', 'c']);
    const { processedOn, delay } = await queue.getJob('b');
    expect((processedOn + delay - times[0]) / 1000).toBeGreaterThan(seconds - 1);
    expect((processedOn + delay - times[0]) / 1000).toBeLessThan(seconds + 30);
    expect(await queue.getFailedCount()).toBe(status === 410 ? 1 : 0);
  });

  test.each([429, 502, 504])('after a %d, the path gets a rest, and then everything', async (status) => {
    const { enqueue, queue } = start();
    const { url, times } = await receiver((nth) => (nth === 1 ? status : 200));
    await enqueue([hook('a', url)]);
    await until(() => queue.getDelayedCount());
    await enqueue([hook('b', `${url}?another`)]);
    await until(async () => (await queue.getCompletedCount()) === 2);
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(750);
  });

  test("an overloaded host's other paths get one hook at a time", async () => {
    const { enqueue, queue } = start();
    const { url, received } = await receiver((nth) => (nth === 1 ? 429 : undefined));
    await enqueue([hook('a', url)]);
    await until(() => queue.getDelayedCount());
    await enqueue(['b', 'c', 'd'].map((id) => hook(id, `${url}/${id}`)));
    await until(async () => received.length > 1 && (await queue.getDelayedCount()) === 3);
    expect(received.map(({ id }) => id)).toEqual(['a', 'b']);
  });

  test.each([false, true])('connects to no private address, however it is written (proxy: %s)', async (proxied) => {
    const { port, received } = await receiver();
    const proxy = await startProxy();
    onTestFinished(proxy.close);
    const settings = proxied ? { proxy: { http: proxy.url, except: [] } } : {};
    const { enqueue, queue } = start({ secret, allow_hosts: [] }, settings);
    const hosts = ['127.0.0.1', '2130706433', '[::ffff:127.0.0.1]', 'localhost', 'inwards.test'];
    await enqueue(hosts.map((host, index) => hook(`h${index}`, `http://${host}:${port}/`)));
    await until(async () => (await queue.getFailedCount()) === hosts.length);
    expect((await queue.getFailed()).map((job) => job.failedReason)).toEqual(
      hosts.map(() => expect.stringContaining('not public')),
    );
    expect([received, proxy.asked]).toEqual([[], []]);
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
