import { writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { FORMAT_VERSION } from '../../src/shared/store/store.js';
import { ASKING, dumpKeys, fixtureOf, fixtureReply, type Line, startFixturePool } from '../support/stored-format.js';
import { until } from '../support/until.js';

// The fixture of a released format stays as it is. A change that it does not survive needs a new FORMAT_VERSION.
test(`writes the fixture of format ${FORMAT_VERSION}`, async () => {
  const pool = await startFixturePool();
  onTestFinished(pool.stop);
  const worker = await pool.add('worker');
  const paths: string[] = [];
  async function submit(kind: 'jobs' | 'batches', body: object, status: string) {
    const path = `/v1/${kind}/${(await pool.post(`/v1/${kind}`, body)).body.id}`;
    await until(async () => (await pool.get(path)).body.status === status);
    paths.push(path);
  }
  const rows = [{ prompt: 'a' }, { prompt: 'b' }, { prompt: 'c' }];
  await submit('jobs', { prompt: 'Ended.', budget: { usd: 1 } }, 'completed');
  await submit('jobs', { prompt: 'Stopped.', max_turns: 1 }, 'stopped');
  await submit('jobs', ASKING, 'waiting');
  await submit('jobs', { prompt: 'expert', tools: ['expert'] }, 'waiting');
  await submit('batches', { jobs: rows, budget: { usd: 0.011 } }, 'paused');

  pool.standIn.reset((call) => (call.turn === 1 ? fixtureReply(call) : new Promise(() => {})));
  await submit('jobs', { prompt: 'In flight.' }, 'running');
  await pool.standIn.waitForCalls(2);
  await worker.stop('SIGKILL');
  await submit('jobs', { prompt: 'Queued.' }, 'queued');
  await submit('batches', { jobs: rows.slice(1) }, 'running');
  await until(async () => (await pool.redis.client.zcard('{stipend}:bull:jobs:prioritized')) === 2);

  const views: Line[] = [];
  for (const path of paths) {
    const { status, stop_reason, output, counts, budget, spent, held, usage, pending_tool_calls } = (
      await pool.get(path)
    ).body;
    views.push({ path, view: { status, stop_reason, output, counts, budget, spent, held, usage, pending_tool_calls } });
    if (!counts) views.push({ path: `${path}/messages`, view: (await pool.get(`${path}/messages`)).body });
  }
  const lines = [...views, ...(await dumpKeys(pool.redis.client))];
  expect(lines.length).toBeLessThan(150);
  writeFileSync(fixtureOf(FORMAT_VERSION), lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
});
