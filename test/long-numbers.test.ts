import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { callsOnce, startEndpoint, workOn } from './support/jobs.js';
import { startPool } from './support/pool.js';
import { tempFolder } from './support/processes.js';
import { spawnStipend } from './support/stipend.js';

// Requests and replies are text here, since the test's own JSON would round the id.
const ID = '7312045598811234561';
const SCHEMA = `{"type":"object","properties":{"id":{"type":"integer","const":${ID}}}}`;

const cwd = tempFolder();
writeFileSync(join(cwd, 'next.mjs'), 'export default { run: ({ ids }) => ({ next: ids[0] + 1n }) };');
const tool = await startEndpoint();
const pool = await startPool({
  cwd,
  config: {
    tools: { post: { http: tool.url }, next: { module: './next.mjs' }, ask: { agent: 'expert' } },
    agents: { expert: { output_schema: { type: 'object' } } },
  },
});
const { standIn } = pool;
const { run } = workOn(pool);
afterAll(() => Promise.all([pool.stop(), tool.close()]));

const textAt = async (path, body?) => (await fetch(pool.url + path, body && { method: 'POST', body })).text();

test('tools get every digit, and give it back', async () => {
  tool.reset(({ body }) => body);
  standIn.reset(callsOnce({ name: 'post', arguments: `{"id":${ID}}` }, { name: 'next', arguments: `{"ids":[${ID}]}` }));
  expect((await run({ tools: ['post', 'next'] })).output).toBe(`{"id":${ID}} | {"next":7312045598811234562}`);
});

test("a sub-agent's structured answer reaches its parent whole", async () => {
  const delegates = callsOnce({ name: 'ask', arguments: { task: 'Find it.' } });
  standIn.reset((call) => (call.prompt === 'Find it.' ? { text: `{"id":${ID}}` } : delegates(call)));
  expect((await run({ tools: ['ask'] })).output).toContain(`"output":{"id":${ID}}`);
});

test("a job's params and functions reach the provider whole", async () => {
  tool.reset(() => 400);
  const other = await startPool({ provider: { base_url: tool.url } });
  const tools = `[{"type":"function","function":{"name":"f","parameters":${SCHEMA}}}]`;
  await other.post('/v1/jobs?wait=30', `{"prompt":"x","params":{"seed":${ID}},"tools":${tools}}`).finally(other.stop);
  expect(tool.requests[0].body).toContain(`"seed":${ID}`);
  expect(tool.requests[0].body).toContain(SCHEMA);
});

test('a job shows its answer and metadata whole, and takes a budget written with 17 digits', async () => {
  standIn.reset(() => ({ text: `{"id":${ID}}` }));
  const body = `{"prompt":"x","output_schema":${SCHEMA},"metadata":{"ref":${ID}},"budget":{"usd":0.10000000000000001}}`;
  const job = await textAt('/v1/jobs?wait=30', body);
  expect(job).toContain(`"output":{"id":${ID}}`);
  expect(job).toContain(`"metadata":{"ref":${ID}}`);
  expect(JSON.parse(job).budget.usd).toBe(0.1);
  expect(JSON.stringify(standIn.calls[0].body.messages)).toContain(ID);
});

const ROW = `{"custom_id":${ID},"prompt":"x","post":{"id":${ID}},"metadata":{"ref":${ID}}}`;

test.each([
  ['rows.jsonl', ROW],
  ['rows.json', `[${ROW}]`],
])('the command runs %s and saves every digit', async (file, content) => {
  standIn.reset(() => ({ text: `{"id":${ID}}` }));
  writeFileSync(join(cwd, file), content);
  writeFileSync(join(cwd, 'schema.json'), SCHEMA);
  async function stipend(...args) {
    const command = spawnStipend(args, { cwd, env: { STIPEND_URL: pool.url } });
    expect(await command.exited, command.stderr()).toBe(0);
    return command.stdout();
  }
  const { id } = JSON.parse(await stipend('run', file, '--schema', 'schema.json', '--budget', '1', '--json'));
  const line = await textAt(`/v1/batches/${id}/results`);
  for (const part of [`"custom_id":"${ID}"`, `"post":{"id":${ID}}`, `{"ref":${ID}}`, `"output":{"id":${ID}}`]) {
    expect(line).toContain(part);
  }
  expect(await textAt(`/v1/batches/${id}/results?format=csv`)).toContain(`${ID},"{""id"":${ID}}",${ID},`);
  expect(await stipend('status', JSON.parse(line).id)).toContain(`"id": ${ID}`);
});

test('a template gets numbers as they were written, at any depth', async () => {
  standIn.reset(() => ({ text: 'Done.' }));
  await textAt(
    '/v1/batches?wait=30',
    `{"jobs":[{"id":${ID},"post":{"ids":[${ID},1.50]}}],"template":"{{id}} {{post}}"}`,
  );
  expect(standIn.calls[0].prompt).toBe(`${ID} {"ids":[${ID},1.50]}`);
});

test.each([
  ['/v1/jobs', (job) => job],
  ['/v1/batches', (job) => `{"jobs":[${job}]}`],
])('requests to %s that differ in the last digit are not the same request', async (path, bodyOf) => {
  const post = async (id) =>
    (await pool.post(path, bodyOf(`{"prompt":"x","metadata":{"ref":${id}}}`), { 'idempotency-key': path })).status;
  expect(await post(ID)).toBeLessThan(300);
  expect(await post(ID)).toBeLessThan(300);
  expect(await post('7312045598811234562')).toBe(409);
});
