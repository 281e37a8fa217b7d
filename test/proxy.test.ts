import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { resolve } from 'node:path';
import { Agent, request } from 'undici';
import { afterAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { proxySettings } from '../src/shared/config/environment.js';
import { proxyFor } from '../src/shared/config/proxy.js';
import { connectorThrough, neverConnected, openConnections } from '../src/worker/connections.js';
import { callsOnce, startEndpoint, workOn } from './support/jobs.js';
import { startPool } from './support/pool.js';
import { freePort, startProcess } from './support/processes.js';
import { startProxy } from './support/proxy.js';
import { startStandIn } from './support/stand-in.js';
import { until } from './support/until.js';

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

test('providers, tools, MCP servers and webhooks go through the proxy, and a refusal costs nothing', async () => {
  // A certificate for far.test that signs itself, and its key.
  const pemFile = resolve('test/fixtures/far.test.pem');
  const pem = readFileSync(pemFile);
  const tool = createServer({ key: pem, cert: pem }, (_, response) => response.end('over TLS'));
  await once(tool.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => tool.close().closeAllConnections());
  const mcpPort = await freePort();
  const mcp = startProcess(
    process.execPath,
    [resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js'), 'streamableHttp'],
    { env: { PORT: String(mcpPort) } },
  );
  onTestFinished(async () => void (await mcp.stop('SIGKILL')));
  const standIn = await startStandIn();
  onTestFinished(() => standIn.close());
  await mcp.waitForOutput(/listening/);

  const address = proxy.url.replace('//', '//me:pass%40word@');
  const pool = await startPool({
    env: { HTTP_PROXY: address, https_proxy: address, NODE_EXTRA_CA_CERTS: pemFile },
    provider: { base_url: standIn.url.replace('127.0.0.1', 'model.test') },
    config: {
      tools: {
        right: { http: `https://far.test:${tool.address().port}/` },
        wrong: { http: `https://impostor.test:${tool.address().port}/` },
        all: { mcp: { url: `http://mcp.test:${mcpPort}/mcp` }, only: ['echo'] },
      },
      webhooks: { secret: 'c2lnbmluZy1rZXk=', allow_hosts: ['hooks.test'] },
    },
  });
  onTestFinished(pool.stop);
  const work = workOn(pool);
  const modelHost = `model.test:${new URL(standIn.url).port}`;

  standIn.reset(callsOnce({ name: 'right' }, { name: 'wrong' }, { name: 'echo', arguments: { message: 'by MCP' } }));
  proxy.refuseWith = 502;
  const refused = await work.start({ tools: ['right', 'wrong'], budget: { usd: 1 } });
  await until(() => proxy.asked.filter((host) => host === modelHost).length > 1);
  expect((await work.read(refused)).spent.usd).toBe(0);
  await work.cancel(refused);

  proxy.refuseWith = undefined;
  const job = await work.run({ tools: ['right', 'wrong', 'all'], webhook_url: `http://hooks.test:${port}/` });
  expect(job.output).toMatch(/^over TLS \| .*could not be reached.*ALTNAME.* \| .*by MCP/);
  await until(() => endpoint.requests.length);
  expect(new Set(proxy.logins)).toEqual(new Set([`Basic ${btoa('me:pass@word')}`]));
  expect(standIn.calls[0].headers).not.toHaveProperty('proxy-authorization');
  expect(pool.output()).not.toMatch(/experimental|pass(@|%40)word/i);
});
