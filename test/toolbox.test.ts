import { once } from 'node:events';
import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join, resolve } from 'node:path';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { pino } from 'pino';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { StartupError } from '../src/shared/config/startup-error.js';
import { parseJson, stringifyJson } from '../src/shared/domain/json.js';
import { cutResult } from '../src/worker/tools/results.js';
import { Toolbox } from '../src/worker/tools/toolbox.js';
import { freePort, startProcess, tempFolder } from './support/processes.js';
import { until } from './support/until.js';

const SECRET = 'sk-0123456789abcdef';
const SETTINGS = { approval: false, usd_per_call: 0, timeout_seconds: 60, max_result_bytes: 100_000 };
const folder = realpathSync(tempFolder());
let files = 0;

afterEach(() => vi.unstubAllEnvs());

async function open(tools) {
  const entries = Object.entries(tools).map(([name, tool]) => [name, { ...SETTINGS, ...tool }]);
  const toolbox = await Toolbox.open({ tools: new Map(entries), secrets: [SECRET] }, pino({ level: 'silent' }));
  onTestFinished(() => toolbox.close());
  return toolbox;
}

async function toolsOf(config) {
  const found = await (await open({ it: config })).toolsFor(['it']);
  expect(found).toMatchObject({ kind: 'tools' });
  return found.tools;
}

const only = async (config) => (await toolsOf(config)).get('it');
const run = (tool, args = {}, signal = new AbortController().signal) =>
  tool.run(args, { signal, idempotencyKey: 'k1' });

function fileWith(text, extension = 'mjs') {
  const path = join(folder, `${files++}.${extension}`);
  writeFileSync(path, text);
  return path;
}

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

test('a result is cut between characters, and says so', () => {
  expect(cutResult('é😀', 6)).toBe('é😀');
  expect(cutResult('é😀', 5)).toBe('é\n[Cut: the result is longer than the limit of 5 bytes.]');
});

describe('http tools', () => {
  const routes = {
    echo: async (req, res) => res.end(JSON.stringify({ ...req.headers, body: (await req.toArray()).join('') })),
    status: (req, res, status) =>
      res.writeHead(Number(status), { location: '/echo' }).end(`no ${SECRET} at http://${req.headers.host}${req.url}`),
    endless: (_req, res) => res.write(SECRET.repeat(1000).slice(0, -3)),
    cut: (req) => req.socket.resetAndDestroy(),
    slow: (_req, res) => res.write('a start'),
  };
  const server = createServer((req, res) => {
    const [, route, argument] = req.url.split('/');
    routes[route](req, res, argument);
  });
  let port = 0;
  const http = (path, settings = {}) => only({ http: `http://127.0.0.1:${port}/${path}`, headers: {}, ...settings });

  beforeAll(async () => {
    port = await listen(server);
  });
  afterAll(() => server.close().closeAllConnections());

  test('post the arguments with the headers and the idempotency key', async () => {
    const tool = await http('echo', { headers: { 'X-Key': SECRET }, parameters: { required: ['q'] } });
    const { content, failure } = await run(tool, { q: 'é' });
    expect(failure).toBeNull();
    expect(JSON.parse(content)).toMatchObject({ body: '{"q":"é"}', 'idempotency-key': 'k1', 'x-key': '[secret]' });
    expect(tool.checkArguments({})).toContain("required property 'q'");
    expect(tool.idempotent).toBe(false);
  });

  test('send a user and password in the URL as Basic credentials, which they hide', async () => {
    const seen = once(server, 'request');
    const { content } = await run(await only({ http: `http://me:p%40ss@127.0.0.1:${port}/echo`, headers: {} }));
    expect((await seen)[0].headers.authorization).toBe(`Basic ${btoa('me:p@ss')}`);
    expect(JSON.parse(content).authorization).toBe('Basic [secret]');
  });

  test.each([
    ...[400, 404, 422].map((status) => [status, 'rejected']),
    ...[401, 402, 403].map((status) => [status, 'denied']),
    ...[307, 500].map((status) => [status, 'down']),
    [429, 'throttled'],
    [503, 'overloaded'],
  ])('class HTTP %i as %s, and show no address or secret', async (status, failure) => {
    const outcome = await run(await http(`status/${status}`));
    expect(outcome).toEqual({ failure, content: expect.stringContaining(`HTTP ${status}`) });
    expect(outcome.content).not.toMatch(/127\.0\.0\.1|sk-/);
  });

  test.each([25, 10_000])('stop reading at %i bytes, and leave no part of a secret', async (max_result_bytes) => {
    const { content, failure } = await run(await http('endless', { max_result_bytes }));
    expect(failure).toBeNull();
    expect(content).toMatch(/^[[\]secrt]+\n\[Cut/);
  });

  test.each([
    [{ 'content-type': 'text/plain; charset=windows-1252' }, Buffer.from([0x43, 0xe9, 0x80]), 'Cé€'],
    [{ 'content-type': 'text/csv;charset="Shift_JIS"' }, Buffer.from([0x93, 0xfa]), '日'],
    [{ 'content-type': 'application/json; charset=utf-16' }, Buffer.from('\ufeff"é"', 'utf16le'), '"é"'],
    [{ 'content-type': 'application/octet-stream' }, '\ufeffCafé', 'Café'],
    [{ 'content-type': 'text/plain' }, 'a\0b', 'a\0b'],
    [{ 'content-encoding': 'gzip' }, gzipSync('Café'), 'Café'],
    [{ 'content-encoding': 'deflate' }, deflateSync('Café'), 'Café'],
    [{ 'content-encoding': 'br' }, brotliCompressSync('Café'), 'Café'],
    [{ 'content-encoding': 'gzip' }, '', '[The tool returned nothing.]'],
    [{ 'content-type': 'image/png' }, Buffer.from([0x89, 0x50, 0x4e, 0x47]), '[Not shown: image/png]'],
    [{}, Buffer.from([0, 1, 2]), '[Not shown: binary data]'],
    [{}, '', '[The tool returned nothing.]'],
  ])('read a body with %j', async (headers, body, content) => {
    routes.given = (_req, res) => res.writeHead(200, headers).end(body);
    expect(await run(await http('given'))).toEqual({ content, failure: null });
  });

  test('unpack no more than they keep, and name an encoding that they cannot read', async () => {
    const bomb = Buffer.concat(Array(1000).fill(gzipSync('a'.repeat(1e7))));
    routes.given = (_req, res) => res.writeHead(200, { 'content-encoding': 'gzip' }).end(bomb);
    expect((await run(await http('given', { max_result_bytes: 3 }))).content).toMatch(/^aaa\n\[Cut/);
    routes.given = (_req, res) => res.writeHead(200, { 'content-encoding': 'zstd' }).end('?');
    expect(await run(await http('given'))).toEqual({ failure: 'error', content: expect.stringContaining('zstd') });
  });

  test('are unreachable only when the call was not sent', async () => {
    expect(await run(await only({ http: `http://127.0.0.1:${await freePort()}/`, headers: {} }))).toEqual({
      failure: 'unreachable',
      content: 'The tool could not be reached (ECONNREFUSED).',
    });
    expect((await run(await only({ http: `https://127.0.0.1:${port}/echo`, headers: {} }))).failure).toBe(
      'unreachable',
    );
    expect((await run(await http('cut'))).failure).toBe('lost');
    expect((await run(await http('slow', { timeout_seconds: 0.05 }))).failure).toBe('lost');
  });
});

describe('module tools', () => {
  const module = (body, settings = {}) => only({ module: fileWith(`export default { ${body} }`), ...settings });

  test.each([
    ['run: (args, { idempotencyKey }) => ({ ...args, idempotencyKey })', '{"a":1,"idempotencyKey":"k1"}', null],
    ['word: "mine", async run() { return this.word }', 'mine', null],
    ['run() {}', 'null', null],
    [`run() { throw new Error("bad ${SECRET}") }`, 'The tool failed: bad [secret]', 'error'],
    ['run: () => Promise.reject({ status: 7 })', 'The tool failed: { status: 7 }', 'error'],
    ['run: () => ({ id: 7312045598811234561n })', '{"id":7312045598811234561}', null],
    ['run: () => " "', '[The tool returned nothing.]', null],
    ['run: () => "cut 😀".slice(0, -1)', 'cut \ufffd', null],
  ])('turn %s into a result', async (body, content, failure) => {
    expect(await run(await module(body), { a: 1 })).toEqual({ content, failure });
  });

  test('describe themselves, unless the configuration does', async () => {
    const tool = await module('description: "Own.", idempotent: true, run() {}', { idempotent: false });
    expect([tool.definition.function.description, tool.idempotent]).toEqual(['Own.', false]);
  });

  test('keep the schema that they were loaded with', async () => {
    const tool = await module(`
      parameters: { type: 'object', properties: { town: { enum: ['Oslo'] } } },
      run() { return this.parameters.properties.town.enum.push('Bergen') }`);
    expect((await run(tool)).content).toBe('2');
    expect(tool.definition.function.parameters.properties.town.enum).toEqual(['Oslo']);
  });

  test('time out and stop with the job, even if they ignore their signal', async () => {
    const body = 'run({ tell }, { signal }) { tell(signal); return new Promise(() => {}) }';
    const signals = [];
    const args = { tell: (signal) => signals.push(signal) };
    expect((await run(await module(body, { timeout_seconds: 0.02 }), args)).content).toContain(
      'timed out after 0.02 s',
    );
    const job = new AbortController();
    const tool = await module(body);
    const outcome = run(tool, args, job.signal);
    setImmediate(() => job.abort());
    expect((await outcome).failure).toBe('lost');
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
    expect((await run(tool, {}, job.signal)).failure).toBe('unreachable');
  });

  test.each([
    ['export const run = () => 1', 'as its default'],
    ['export default { run: 1 }', 'run: must be a function'],
    ['export default { run() {}, parameters: { type: "objct" } }', 'The schema is not valid'],
    ['throw new Error("no database")', 'no database'],
  ])('stop the start, naming the key: %s', async (source, message) => {
    const error = await open({ refund: { module: fileWith(source) } }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(StartupError);
    expect(error.message).toMatch(new RegExp(`^tools\\.refund .*${message}`));
  });

  test('stop the start when their file is missing', async () => {
    await expect(open({ refund: { module: join(folder, 'absent.mjs') } })).rejects.toThrow(/absent\.mjs.*no such file/);
  });
});

test("a job's tools: sub-agents, the caller's functions, and what cannot be had", async () => {
  const toolbox = await open({ ask: { agent: 'expert' } });
  const defined = (name, parameters) => ({ type: 'function', function: { name, parameters } });
  const { tools } = await toolbox.toolsFor(['ask', 'ask', defined('mine', { required: ['a'] })]);
  expect([...tools.values()].map((tool) => tool.kind)).toEqual(['agent', 'caller']);
  expect(tools.get('ask').checkArguments({ task: 'Go.' })).toBeNull();
  expect(tools.get('ask').checkArguments({ task: 'Go.', limits: {} })).toContain('"limits"');
  expect(tools.get('mine').checkArguments({})).toContain("'a'");
  expect((await toolbox.toolsFor(['ask', defined('ask')])).kind).toBe('invalid');
  expect((await toolbox.toolsFor([defined('mine', { type: 1 })])).kind).toBe('invalid');
  expect(await toolbox.toolsFor(['gone'])).toEqual({
    kind: 'unavailable',
    source: 'gone',
    message: expect.stringContaining('gone'),
  });
});

describe('MCP over stdio', () => {
  const stdio = (args, env = {}) => ({ mcp: { command: process.execPath, args, env, cwd: folder } });
  const filesystem = stdio([resolve('node_modules/@modelcontextprotocol/server-filesystem/dist/index.js'), folder]);

  function odd(...flags) {
    const STARTS = fileWith('', 'txt');
    const pids = () => readFileSync(STARTS, 'utf8').split('\n').filter(Boolean).map(Number);
    return { config: stdio([resolve('test/fixtures/odd-mcp-server.mjs'), ...flags], { STARTS, TOKEN: SECRET }), pids };
  }

  test('reads files through server-filesystem', async () => {
    const tools = await toolsOf({ ...filesystem, only: ['read_text_file', 'read_media_file', 'move_file'] });
    const read = tools.get('read_text_file');
    expect([tools.size, read.idempotent, tools.get('move_file').idempotent]).toEqual([3, true, false]);
    expect(read.checkArguments({})).toContain("'path'");
    expect(await run(read, { path: fileWith('Café', 'txt') })).toEqual({ content: 'Café', failure: null });
    expect((await run(read, { path: join(folder, 'absent') })).failure).toBe('error');
    expect((await run(tools.get('read_media_file'), { path: fileWith('12345', 'png') })).content).toBe(
      '[Not shown: image, image/png, 5 bytes]',
    );
  });

  test('lists every page under names that providers accept, and passes on only its own environment', async () => {
    vi.stubEnv('OPENAI_API_KEY', SECRET);
    const tools = await toolsOf(odd().config);
    expect([...tools.keys()]).toEqual(Array(7).fill(expect.stringMatching(/^[\w-]{1,64}$/)));
    expect((await run([...tools.values()][2])).content).toBe('a/b');
    expect((await run(tools.get('structured'))).content).toBe('{"answer":42}');
    const { content } = await run(tools.get('env_list'));
    expect(content).toContain('TOKEN');
    expect(content).not.toContain('OPENAI_API_KEY');
  });

  test('keeps the tools beside one that strays from the protocol', async () => {
    const tools = await toolsOf(odd('--strays').config);
    expect([...tools.keys()]).toEqual(['plain', 'either', 'bare']);
    expect((await run(tools.get('plain'))).content).toBe('plain');
    expect(tools.get('either').definition.function.parameters).toEqual({
      type: 'object',
      properties: { id: {}, name: {} },
      required: [],
    });
    expect(tools.get('either').checkArguments({})).toContain('anyOf');
  });

  test('starts a server again, once, after it dies', async () => {
    const { config, pids } = odd();
    const tools = await toolsOf(config);
    expect((await run(tools.get('die'))).failure).toBe('lost');
    const outcomes = await Promise.all(Array.from({ length: 20 }, () => run(tools.get('structured'))));
    expect(outcomes.filter(({ failure }) => failure)).toEqual([]);
    expect(pids()).toHaveLength(2);
  });

  test("follows timeout_seconds past the client's own minute", async () => {
    const tools = await toolsOf({ ...odd().config, timeout_seconds: 300 });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const outcome = run(tools.get('hang'));
    await vi.advanceTimersByTimeAsync(299_000);
    const before = await Promise.race([outcome, 'still running']);
    await vi.advanceTimersByTimeAsync(2000);
    vi.useRealTimers();
    expect([before, (await outcome).failure]).toEqual(['still running', 'lost']);
  });

  test('tries a broken server once for 200 jobs, and quotes its last output', async () => {
    const { config, pids } = odd('--broken');
    const toolbox = await open({ it: config });
    await Promise.all(Array.from({ length: 199 }, () => toolbox.toolsFor(['it'])));
    expect(await toolbox.toolsFor(['it'])).toEqual({
      kind: 'unavailable',
      source: 'it',
      message: expect.stringMatching(/tools\.it[\s\S]*cannot log in with \[secret\]/),
    });
    expect(pids()).toHaveLength(1);
  });

  test('names a missing command, and a misspelt entry of only', async () => {
    const missing = { mcp: { ...filesystem.mcp, command: join(folder, 'absent') } };
    const toolbox = await open({ missing, misspelt: { ...odd().config, only: ['dye'] } });
    expect((await toolbox.toolsFor(['missing'])).message).toContain('ENOENT');
    expect((await toolbox.toolsFor(['misspelt'])).message).toMatch(/"dye", but it has .*die/);
  });

  test('runs a server out of reach of Ctrl-C, and ends it even if it ignores SIGTERM', async () => {
    const { config, pids } = odd('--stubborn');
    const toolbox = await open({ it: config });
    await toolbox.toolsFor(['it']);
    expect(process.kill(-pids()[0], 0), 'it leads a process group').toBe(true);
    await toolbox.close();
    expect(() => process.kill(pids()[0], 0)).toThrow('ESRCH');
    expect((await toolbox.toolsFor(['it'])).kind).toBe('unavailable');
  });
});

test("an MCP server gets a call's traceparent in _meta", async () => {
  const server = fileWith(`
    import { createInterface } from 'node:readline';
    for await (const line of createInterface({ input: process.stdin })) {
      const { id, method, params } = JSON.parse(line);
      const result = {
        initialize: { ...params, capabilities: { tools: {} }, serverInfo: { name: 'meta', version: '1' } },
        'tools/list': { tools: [{ name: 'it', inputSchema: { type: 'object' } }] },
        'tools/call': { content: [{ type: 'text', text: params?._meta?.traceparent ?? 'none' }] },
      }[method];
      if (result) console.log(JSON.stringify({ jsonrpc: '2.0', id, result }));
    }`);
  const tool = await only({ mcp: { command: process.execPath, args: [server], env: {} } });
  const traceparent = '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01';
  expect((await tool.run({}, { signal: new AbortController().signal, traceparent })).content).toBe(traceparent);
  expect((await run(tool)).content).toBe('none');
});

test('server-everything works over HTTP, through a kill and a restart', async () => {
  const port = await freePort();
  async function startServer() {
    const script = resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js');
    const child = startProcess(process.execPath, [script, 'streamableHttp'], { env: { PORT: String(port) } });
    const kill = async () => void (await child.stop('SIGKILL'));
    onTestFinished(kill);
    await child.waitForOutput(/listening/);
    return kill;
  }

  let kill = await startServer();
  const toolbox = await open({ it: { mcp: { url: `http://127.0.0.1:${port}/mcp`, headers: {} } } });
  const { tools } = await toolbox.toolsFor(['it']);
  const echo = () => run(tools.get('echo'), { message: 'hi' });
  const echoed = { content: 'Echo: hi', failure: null };
  expect((await run(tools.get('get-tiny-image'))).content).toMatch(/\[Not shown: image, image\/png, \d+ bytes\]/);

  // The new process knows nothing of the old session.
  await kill();
  kill = await startServer();
  expect(await Promise.all([echo(), echo(), echo()])).toEqual([echoed, echoed, echoed]);

  const long = run(tools.get('trigger-long-running-operation'), { duration: 600, steps: 1 });
  expect(await echo()).toEqual(echoed);
  await kill();
  expect(await long).toEqual({ failure: 'lost', content: expect.stringContaining('no full answer') });
  await until(async () => (await echo()).failure === 'unreachable');
  const { kind, message } = await toolbox.toolsFor(['it']);
  expect([kind, message]).toEqual(['unavailable', expect.stringContaining('ECONNREFUSED')]);
  expect(message).not.toContain(String(port));

  await startServer();
  await until(async () => (await toolbox.toolsFor(['it'])).kind === 'tools');
  expect(await echo()).toEqual(echoed);
});

describe.each(['stdio', 'mcp', 'events'])('an MCP server reached by %s', (way) => {
  async function toolsIn(fixture) {
    const args = [resolve('test/fixtures', fixture)];
    if (way === 'stdio') return toolsOf({ mcp: { command: process.execPath, args, env: {} } });
    const PORT = String(await freePort());
    const server = startProcess(process.execPath, args, { env: { PORT } });
    onTestFinished(async () => void (await server.stop('SIGKILL')));
    await server.waitForOutput(/listening/);
    return toolsOf({ mcp: { url: `http://127.0.0.1:${PORT}/${way}`, headers: {} } });
  }

  test('keeps every digit in its schemas, arguments and results', async () => {
    const mirror = (await toolsIn('mirror-mcp-server.mjs')).get('mirror');
    const args = '{"id":7312045598811234561,"share":0.12345678901234567891}';
    expect(stringifyJson(mirror.definition)).toContain('"const":7312045598811234561');
    expect(await run(mirror, parseJson(args))).toEqual({ content: args, failure: null });
  });

  if (way === 'events') return;
  test('may speak only the revision of 2026-07-28', async () => {
    const tools = await toolsIn('new-mcp-server.mjs');
    expect(await run(tools.get('count'), { region: 'north' })).toEqual({
      content: '1 row\n{"rows":["north"]}',
      failure: null,
    });
    expect((await run(tools.get('confirm'))).failure).toMatch(/^(error|rejected)$/);
  });
});
