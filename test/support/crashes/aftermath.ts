import assert from 'node:assert/strict';
import { openArchive } from '../../../src/shared/archive/archive.js';
import { toNanos } from '../../../src/shared/domain/money.js';
import { query } from '../database.js';
import { until } from '../until.js';
import { type Night, OUTPUT_TOKENS, PATIENCE, TURNS } from './night.js';

/** Lets the batch end, and checks everything that is promised. `crashes` is how many calls a job may have repeated. */
export async function checkAftermath(night: Night, { crashes }: { crashes: number }) {
  await night.finish();
  const { batch, metrics } = await readAtRest(night);
  assert.deepEqual(batch.stop_reasons, { end_turn: night.rows });
  await checkArchive(night, await checkResults(night), batch);

  const [bill, spent] = [night.billNanos(), toNanos(batch.spent.usd)];
  assert.ok(
    bill <= spent && spent <= toNanos(batch.budget.usd),
    `Billed ${bill}, spent ${spent}, of $${batch.budget.usd}.`,
  );
  assert.deepEqual(batch.held, { usd: 0, tokens: 0 });
  assert.equal(batch.usage.turns, night.rows * TURNS);
  checkMetrics(metrics, batch);

  // A reply that the last of the budget cut short is asked for again by design.
  const whole = night.standIn.calls.filter(({ cap }) => cap === null || cap >= OUTPUT_TOKENS);
  const callsByJob = new Map<string, number>();
  for (const { prompt } of whole) callsByJob.set(prompt, (callsByJob.get(prompt) ?? 0) + 1);
  const mostRepeats = Math.max(...callsByJob.values()) - TURNS;
  assert.ok(mostRepeats <= crashes, `One job repeated ${mostRepeats} calls after ${crashes} crashes.`);
  assert.equal(new Set(night.toolRuns).size, night.toolRuns.length, 'A tool ran twice.');
  assert.deepEqual(night.standIn.rejections, []);
  return { batch, bill, spent, repeatedCalls: whole.length - night.rows * TURNS };
}

/** A worker that was frozen may still be correcting its charges. */
function readAtRest(night: Night) {
  return until(async () => {
    const { body: batch } = await night.get(night.path);
    const { status, body: metrics } = await night.get('/metrics');
    const { body: again } = await night.get(night.path);
    assert.notEqual(status, 404);
    return status === 200 && JSON.stringify(batch) === JSON.stringify(again) && { batch, metrics: metrics as string };
  }, PATIENCE);
}

async function checkResults(night: Night) {
  const lines: string[] = (await night.get(`${night.path}/results`)).body.trim().split('\n');
  const results = lines.map((line) => JSON.parse(line));
  assert.deepEqual(
    results.map((job) => job.output),
    Array.from({ length: night.rows }, (_, i) => `Answer ${i}`),
  );

  return results.map(({ id }) => id as string);
}

/** Each step of each job is in the database once, and so is what was spent. */
async function checkArchive(night: Night, ids: string[], batch: { id: string; spent: { usd: number } }) {
  // A list brings the archive up to date first.
  await until(async () => (await night.get('/v1/batches')).status === 200, PATIENCE);
  const archive = await openArchive(night.databaseUrl);
  try {
    for (const id of ids) {
      const types = (await archive.logs.read(id, 0, 1000)).map((entry) => JSON.parse(entry).type);
      const count = (type: string) => types.filter((other) => other === type).length;
      assert.deepEqual(['model.reply', 'tool.result', 'job.finished'].map(count), [TURNS, TURNS - 1, 1], id);
    }
  } finally {
    await archive.close();
  }
  const sum = `select sum(cost + unconfirmed_usd) as nanos from spend where batch = '${batch.id}'`;
  assert.equal(Number((await query(night.databaseUrl, sum))[0].nanos), toNanos(batch.spent.usd));
  assert.deepEqual((await night.get('/v1/pool')).body.held, { usd: 0, tokens: 0 });
}

function checkMetrics(
  metrics: string,
  { spent, usage, total }: { spent: { usd: number }; usage: Record<string, number>; total: number },
) {
  const series = (name: string) =>
    [...metrics.matchAll(new RegExp(`^stipend_${name}_total\\{.*\\} (\\S+)$`, 'gm'))].reduce(
      (sum, match) => sum + Number(match[1]),
      0,
    );
  assert.deepEqual(
    [series('jobs_finished'), series('turns'), series('tokens'), toNanos(series('cost_usd'))],
    [total, usage.turns, usage.total_tokens, toNanos(usage.cost_usd ?? 0)],
  );
  assert.equal(toNanos(series('cost_usd') + series('unconfirmed_usd') - series('corrected_usd')), toNanos(spent.usd));
}
