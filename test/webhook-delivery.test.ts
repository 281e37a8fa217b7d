import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Queue } from 'bullmq';
import { pino } from 'pino';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { openArchive } from '../src/shared/archive/archive.js';
import { parseJson } from '../src/shared/domain/json.js';
import { isPublicAddress, refuseWebhookUrl } from '../src/shared/domain/webhook-address.js';
import { startWebhooks } from '../src/worker/webhooks/webhooks.js';
import { query } from './support/database.js';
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
  const folder = mkdtempSync(join(tmpdir(), 'stipend-webhooks-'));
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop().finally(() => rmSync(folder, { recursive: true })));

  async function start(webhooks = LOOPBACK, { proxy = undefined, prefix = randomUUID() } = {}) {
    const database = `sqlite:${join(folder, `${prefix}.db`)}`;
    const archive = await openArchive(database);
    await archive.migrate();
    const givenUp = [];
    const log = pino({ level: 'warn' }, { write: (line) => givenUp.push(JSON.parse(line)) });
    const setup = { connection: redis.client, prefix };
    const service = startWebhooks({ ...setup, config: { webhooks, proxy }, outbox: archive.outbox, log });
    const queue = new Queue('webhooks', setup);
    onTestFinished(async () => {
      await Promise.all([service.close(), queue.close()]);
      await archive.close();
    });
    async function enqueue(hooks) {
      const { position } = await archive.state();
      await archive.changes.apply(archive.changes.prepare({ hooks }), position, position);
      await service.queueDue();
    }
    const kept = async () => (await query(database, 'select id from webhooks order by id')).map(({ id }) => id);
    const untilKept = (...ids) => until(async () => String(await kept()) === String(ids));
    return { ...service, enqueue, untilKept, givenUp, queue, prefix, database };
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

  test('sends a hook once, signed, however often it is queued, and then keeps nothing of it', async () => {
    const { enqueue, queue, untilKept } = await start();
    const { url, received } = await receiver();
    await enqueue([hook('a', url)]);
    await untilKept();
    await until(async () => !(await queue.getJob('a')));
    await queue.add('webhook', { url }, { jobId: 'a', removeOnComplete: true });
    await enqueue([hook('b', url)]);
    await untilKept();
    await until(async () => (await queue.getJobs()).length === 0);
    expect(received).toEqual(['a', 'b'].map((id) => ({ id, path: '/hook', payload: PAYLOAD })));
  });

  test('tries again after a redirect, which it does not follow', async () => {
    const { enqueue, untilKept } = await start();
    const { url, received } = await receiver((nth) => (nth === 1 ? 307 : 200));
    await enqueue([hook('a', url)]);
    await untilKept();
    expect(received.map(({ path }) => path)).toEqual(['/hook', '/hook']);
  });

  test('keeps every digit of a long number', async () => {
    const { enqueue, untilKept } = await start();
    const { url, bodies } = await receiver();
    await enqueue([{ ...hook('a', url), data: parseJson('{"id":7312045598811234561}') }]);
    await untilKept();
    expect(bodies[0]).toContain('"data":{"id":7312045598811234561}');
  });

  test('queues a hook again after an hour, in case Redis has lost it', async () => {
    const first = await start({ secret: undefined, allow_hosts: [] });
    const { url, received } = await receiver();
    for (const minutes of [59, 60]) {
      vi.spyOn(Date, 'now').mockReturnValue(Date.now() - minutes * 60_000);
      await first.enqueue([hook(`m${minutes}`, url)]).finally(() => vi.restoreAllMocks());
    }
    await first.queue.drain();
    const { queueDue, untilKept } = await start(LOOPBACK, { prefix: first.prefix });
    await queueDue();
    await untilKept('m59');
    expect(received).toEqual([{ id: 'm60', path: '/hook', payload: PAYLOAD }]);
  });

  test('tries for five days', async () => {
    const { enqueue, queue, untilKept, givenUp } = await start();
    const { url } = await receiver(() => 500);
    for (const days of [4.9, 5]) {
      vi.spyOn(Date, 'now').mockReturnValue(Date.now() - days * 24 * 3_600_000);
      await enqueue([hook(`d${days}`, url)]).finally(() => vi.restoreAllMocks());
    }
    await until(async () => givenUp.length > 0 && queue.getDelayedCount());
    await untilKept('d4.9');
    expect(givenUp).toMatchObject([{ webhook_id: 'd5', msg: expect.stringContaining('HTTP 500') }]);
  });

  test.each([
    ['a Retry-After in seconds', 503, () => '120', 120],
    ['a Retry-After as a date', 500, () => new Date(Date.now() + 121_000).toUTCString(), 120],
    ['a Retry-After of a year', 429, () => '31536000', 24 * 3600],
    ['a 410', 410, () => '', 3600],
  ])('after %s, every worker holds back what is for that address alone', async (_, status, retryAfter, seconds) => {
    const first = await start();
    const headers = () => ({ 'retry-after': retryAfter() });
    const { url, received, times } = await receiver((nth) => (nth === 1 ? status : 200), 0, headers);
    await first.enqueue([hook('a', url)]);
    await until(() => received.length);
    await first.close();

    const { enqueue, queue, untilKept } = await start(LOOPBACK, { prefix: first.prefix });
    await enqueue([hook('b', url), hook('c', `${url}?another`)]);
    await untilKept(...(status === 410 ? ['b'] : ['a', 'b']));
    await until(async () => (await queue.getJobState('b')) === 'delayed');
    expect(received.map(({ id }) => id)).toEqual(['a', 'c']);
    const { processedOn, delay } = await queue.getJob('b');
    expect((processedOn + delay - times[0]) / 1000).toBeGreaterThan(seconds - 1);
    expect((processedOn + delay - times[0]) / 1000).toBeLessThan(seconds + 30);
    expect(first.givenUp).toHaveLength(status === 410 ? 1 : 0);
  });

  test.each([429, 502, 504])('after a %d, the path gets a rest, and then everything', async (status) => {
    const { enqueue, queue, untilKept } = await start();
    const { url, times } = await receiver((nth) => (nth === 1 ? status : 200));
    await enqueue([hook('a', url)]);
    await until(() => queue.getDelayedCount());
    await enqueue([hook('b', `${url}?another`)]);
    await untilKept();
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(750);
  });

  test("an overloaded host's other paths get one hook at a time", async () => {
    const { enqueue, queue } = await start();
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
    const { enqueue, givenUp } = await start({ secret, allow_hosts: [] }, settings);
    const hosts = ['127.0.0.1', '2130706433', '[::ffff:127.0.0.1]', 'localhost', 'inwards.test'];
    await enqueue(hosts.map((host, index) => hook(`h${index}`, `http://${host}:${port}/`)));
    await until(() => givenUp.length === hosts.length);
    expect(givenUp.map(({ msg }) => msg)).toEqual(hosts.map(() => expect.stringContaining('not public')));
    expect([received, proxy.asked]).toEqual([[], []]);
  });

  test('lets others pass a receiver that hangs', async () => {
    const { enqueue } = await start();
    const [slow, quick] = [await receiver(() => undefined), await receiver()];
    await enqueue([...Array.from({ length: 300 }, (_, index) => hook(`s${index}`, slow.url)), hook('q', quick.url)]);
    await until(() => quick.received.length === 1);
    expect(slow.received.length).toBeLessThanOrEqual(16);
  });

  test('arrives although its receiver was down and two workers were killed while sending it', async () => {
    const { enqueue, queue, untilKept, prefix, database } = await start({ secret: undefined, allow_hosts: [] });
    const setup = JSON.stringify({ url: redis.url, prefix, database, config: { webhooks: LOOPBACK } });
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
    await untilKept();
    expect(received.map(({ id }) => id)).toEqual(['a', 'a', 'a']);
  });
});
