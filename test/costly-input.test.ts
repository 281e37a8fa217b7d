import { afterAll, expect, test } from 'vitest';
import { paced } from '../src/api/http/pacing.js';
import { workOn } from './support/jobs.js';
import { startPool } from './support/pool.js';

// A process that spent on these inputs what they ask for would run out of memory, and fail every test after.
const pool = await startPool({ env: { NODE_OPTIONS: '--max-old-space-size=160' } });
const { run, runBatch } = workOn(pool);
afterAll(() => pool.stop());

const list = (item, count) => `[${`${item},`.repeat(count - 1)}${item}]`;
const TINY_VALUES = `{"messages":${list('{}', 2_600_000)}}`;
const DEEP = `{"metadata":${'['.repeat(3e6)}${']'.repeat(3e6)}}`;

function form(file, fields = {}) {
  const data = new FormData();
  for (const [name, value] of Object.entries(fields)) data.set(name, value);
  data.set('file', new Blob([file]), 'rows');
  return data;
}

async function refusal(path, body) {
  const { status, body: reply } = await pool.post(path, body);
  return `${status} ${reply.error?.message}`;
}

const asItIs = (json) => json;

test.each([
  ['/v1/jobs', asItIs],
  ['/v1/jobs/job_x/continue', asItIs],
  ['/v1/jobs/job_x/tool_results', asItIs],
  ['/v1/batches/batch_x/continue', asItIs],
  ['/v1/batches/batch_x/retry', asItIs],
  ['/openai/v1/chat/completions', asItIs],
  ['/openai/v1/batches', asItIs],
  ['/v1/batches', (json) => `{"jobs":[${json}]}`],
  ['/v1/batches', (json) => `{"defaults":${json},"jobs":[]}`],
  ['/v1/batches', (json) => form(json)],
  ['/v1/batches', (json) => form(`[${json}]`)],
  ['/v1/batches', (json) => form('prompt\nHi', { options: json })],
])('%s refuses millions of values and of levels (%#)', async (path, bodyOf) => {
  expect(await refusal(path, bodyOf(TINY_VALUES))).toMatch(/^413 .*100,000 values/);
  expect(await refusal(path, bodyOf(DEEP))).toMatch(/^400 .*64 levels/);
});

test.each([
  ['faulty messages', '/v1/jobs', `{"messages":${list('{}', 99_000)}}`, /^400 messages\.0\.role/],
  ['faulty parts', '/v1/jobs', `{"messages":[{"role":"user","content":${list('{}', 99_000)}}]}`, /^400 messages\.0/],
  ['a wide header', '/v1/batches', form(`prompt${',a'.repeat(3e6)}\nHi`), /^413 Line 1: .*16,384 cells/],
  ['a wide row', '/v1/batches', form(`prompt,a\n"Hi"${','.repeat(7e6)}`), /^413 Line 2: .*16,384 cells/],
  [
    'a template of placeholders',
    '/v1/batches',
    { template: '{{a}}'.repeat(1e6), jobs: [] },
    /^400 .*10,000 placeholders/,
  ],
  ['a NUL', '/v1/batches', form('prompt\r\nfirst row\r\nprice 12\0 euros\r\n'), /^400 .*NUL byte on line 3/],
])('%s is refused by name', async (_name, path, body, expected) => {
  expect(await refusal(path, body)).toMatch(expected);
});

test('a job at the limit of values runs', async () => {
  pool.standIn.reset(() => ({ text: 'Done.' }));
  expect((await run({ metadata: { vector: Array(99_000).fill(0.5) } })).status).toBe('completed');
});

test('answers that would make a pattern backtrack are judged on their merits', async () => {
  pool.standIn.reset((call) => ({ text: `"${'a'.repeat(60)}${call.turn === 1 ? '!' : ''}"` }));
  const batch = await runBatch(20, { defaults: { output_schema: { pattern: '^(a+)+$' } } });
  expect(batch.counts.completed).toBe(20);
  expect(JSON.stringify(pool.standIn.calls.find((call) => call.turn === 2).body)).toContain('must match pattern');
});

test('a key that held the process up waits, and another goes first', async () => {
  await paced('greedy', () => {
    const before = process.cpuUsage();
    while (process.cpuUsage(before).user < 110_000);
  });
  await new Promise(setImmediate);
  const order = [];
  await Promise.all(['greedy', 'modest'].map((owner) => paced(owner, () => order.push(owner))));
  expect(order).toEqual(['modest', 'greedy']);
});
