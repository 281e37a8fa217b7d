import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { toNanos } from '../src/shared/domain/money.js';
import { keys } from '../src/shared/store/keys.js';
import { FORMAT_VERSION, Store } from '../src/shared/store/store.js';
import { checkInvariants } from './support/ledger/invariants.js';
import { sum, takeSnapshot } from './support/ledger/snapshot.js';
import type { Pool } from './support/pool.js';
import { spawnStipend } from './support/stipend.js';
import { fixtureOf, type Line, restoreKeys, startFixturePool } from './support/stored-format.js';

let pool: Pool;

beforeAll(async () => {
  pool = await startFixturePool();
});
afterAll(() => pool.stop());

const formats = Array.from({ length: FORMAT_VERSION }, (_, i) => i + 1);

test.each(formats)('data of format %i opens whole, and its open work finishes', async (format) => {
  const lines: Line[] = readFileSync(fixtureOf(format), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  await restoreKeys(pool.redis.client, lines);
  const views = lines.filter((line) => 'path' in line);
  for (const { path, view } of views) expect((await pool.get(path)).body, path).toMatchObject(view);

  const paths = views.map(({ path }) => path).filter((path) => !path.endsWith('/messages'));
  const read = (query = '') => Promise.all(paths.map(async (path) => (await pool.get(path + query)).body));
  const before = await read();
  // Before a worker starts, since it would cancel what has waited for 30 days.
  for (const [i, { status, pending_tool_calls: pending }] of before.entries()) {
    if (status === 'paused') await pool.post(`${paths[i]}/continue`, { budget: { usd: 1 } });
    if (status === 'waiting')
      await pool.post(`${paths[i]}/tool_results`, { results: [{ tool_call_id: pending[0].id, content: 'Yes.' }] });
  }
  const worker = await pool.add('worker');
  const after = await read('?wait=40');
  await worker.stop('SIGKILL');

  expect(after.map((work) => [work.status, work.usage.turns])).toEqual([
    ['completed', 2],
    ['stopped', 1],
    ['completed', 2],
    ['completed', 2],
    ['finished', 6],
    ['completed', 2],
    ['completed', 2],
    ['finished', 4],
  ]);
  const cost = (works: typeof before) => sum(works, (work) => toNanos(work.usage.cost_usd));
  expect(cost(after) - cost(before)).toBe(pool.standIn.billNanos);
  expect(sum(after, (work) => work.usage.unconfirmed_calls)).toBe(1);
  checkInvariants(await takeSnapshot(new Store(pool.redis.client)));
});

test.each(['api', 'worker'])('stipend %s refuses a newer format', async (role) => {
  await pool.redis.client.set(keys.format, FORMAT_VERSION + 1);
  const started = spawnStipend([role], { env: { REDIS_URL: pool.redis.url } });
  expect(await started.exited).toBe(1);
  expect(started.stderr()).toContain(`has format ${FORMAT_VERSION + 1}`);
});
