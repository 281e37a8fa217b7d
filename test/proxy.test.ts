import { Agent, request } from 'undici';
import { afterAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { proxySettings } from '../src/shared/config/environment.js';
import { proxyFor } from '../src/shared/config/proxy.js';
import { connectorThrough, neverConnected, openConnections } from '../src/worker/connections.js';
import { startEndpoint } from './support/jobs.js';
import { freePort } from './support/processes.js';
import { startProxy } from './support/proxy.js';

const [proxy, endpoint] = [await startProxy(), await startEndpoint()];
const { port } = new URL(endpoint.url);
afterAll(() => [proxy, endpoint].forEach((server) => void server.close()));
beforeEach(() => {
  Object.assign(proxy, { asked: [], logins: [], refuseWith: undefined });
  endpoint.reset();
});

const routeOf = (env, hostname, protocol = 'https:') => proxyFor(proxySettings(env), { protocol, hostname, port: 443 });

test('each protocol has its variable, in either case', () => {
  const env = { HTTP_PROXY: 'http://upper.test', http_proxy: 'lower.test:3128', HTTPS_PROXY: 'https://safe.test' };
  expect(routeOf(env, 'far.test', 'http:')).toBe('http://lower.test:3128');
  expect(routeOf(env, 'far.test')).toBe('https://safe.test');
  expect(routeOf({ HTTP_PROXY: 'upper.test', HTTPS_PROXY: '' }, 'far.test')).toBeUndefined();
});

test.each([
  ['', ['localhost', 'app.localhost.', '127.8.0.1', '::1', '::ffff:7f00:1', '0.0.0.0'], ['localhost.test', '10.0.0.1']],
  ['Near.test', ['near.test', 'a.near.test', 'near.test.'], ['far.test', 'unnear.test']],
  ['.a.test, *.b.test c.test:443,d.test:80,', ['a.test', 'x.a.test', 'x.b.test', 'c.test'], ['d.test']],
  [
    '10.0.0.0/8,fd00::/8,192.0.2.1,[2001:db8::1]:443',
    ['10.9.8.7', 'fd00::5', '192.0.2.1', '2001:db8::1'],
    ['192.0.2.2'],
  ],
  ['*', ['far.test', '192.0.2.1'], []],
])('with no_proxy=%s, %j go straight there and %j do not', (no_proxy, direct, proxied) => {
  const env = { HTTPS_PROXY: 'proxy.test', no_proxy };
  expect([...direct, ...proxied].filter((host) => !routeOf(env, host))).toEqual(direct);
});

test.each([403, 407, 502, 'silence', 'down'])('a proxy that answers %s has sent nothing', async (refuseWith) => {
  proxy.refuseWith = refuseWith;
  const http = refuseWith === 'down' ? `http://127.0.0.1:${await freePort()}` : proxy.url;
  const dispatcher = openConnections({ proxy: { http, except: [] } });
  onTestFinished(() => dispatcher.destroy());
  const error = await request(`http://far.test:${port}/`, { dispatcher }).catch((thrown) => thrown);
  expect([neverConnected(error), error.code]).toEqual([true, expect.stringMatching(/^PROXY_(\d+|E[A-Z]+)$/)]);
  expect(endpoint.requests).toEqual([]);
});

test('an address that was checked is the one connected to, through the proxy or past it', async () => {
  const checked = async () => [{ address: '127.0.0.1', family: 4 }];
  const dispatcher = new Agent({ connect: connectorThrough({ http: proxy.url, except: ['near.test'] }, checked) });
  onTestFinished(() => dispatcher.destroy());
  const hosts = [`far.test:${port}`, `near.test:${port}`];
  for (const host of hosts) await (await request(`http://${host}/`, { dispatcher })).body.dump();
  expect(proxy.asked).toEqual([`127.0.0.1:${port}`]);
  expect(endpoint.requests.map(({ headers }) => headers.host)).toEqual(hosts);
});
