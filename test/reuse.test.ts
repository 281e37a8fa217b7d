import { afterAll, expect, test } from 'vitest';
import { httpClient } from './support/http.js';
import { workOn } from './support/jobs.js';
import { MODEL, startPool } from './support/pool.js';

const [ADMIN, TEAM] = ['admin-key-for-the-tests', 'team-key-for-the-tests'];
const pool = await startPool({ env: { STIPEND_API_KEY: ADMIN }, config: { keys: [{ name: 'team', key: TEAM }] } });
const { standIn } = pool;
const { runBatch, resume, atRest, messages } = workOn(pool);
afterAll(() => pool.stop());

const rowsOf = async ({ id }) => (await pool.get(`/v1/jobs?batch_id=${id}`)).body.data;
const asking = (...prompts: string[]) => prompts.map((prompt) => ({ prompt }));
let answers = 0;
const answerAnew = () =>
  standIn.reset(({ prompt }) => (prompt === 'bad' ? { refusal: 'No.' } : { text: `${++answers}` }));

test('only the rows that changed, or had no answer, are paid for', async () => {
  answerAnew();
  const options = { template: '{{name}}', defaults: { output_schema: { type: 'integer' } }, budget: { usd: 1 } };
  const named = (...names: string[]) => names.map((name) => ({ name }));
  const first = await runBatch(0, { ...options, jobs: named('same', 'same', 'old', 'bad') });
  const before = await rowsOf(first);

  answerAnew();
  const again = { ...options, jobs: named('new', 'bad', 'same', 'same'), reuse: first.id };
  expect((await pool.post('/v1/batches?dry_run=true', again)).body.reused_rows).toBe(2);
  const second = await runBatch(0, again);
  expect(second).toMatchObject({ spent: { usd: standIn.billUsd }, usage: { turns: 2 } });
  expect(standIn.calls.map(({ prompt }) => prompt).sort()).toEqual(['bad', 'new']);
  const reused = before.slice(0, 2).map(({ id, output }) => {
    return { status: 'completed', output, reused_from: id, answered_by: MODEL, spent: { usd: 0 } };
  });
  const after = await rowsOf(second);
  expect(after).toMatchObject([{ reused_from: null }, { reused_from: null }, ...reused]);
  expect(await messages(after[2])).toHaveLength(2);
});

test('a row that differs in anything that the model sees runs, and one with other limits does not', async () => {
  answerAnew();
  const first = await runBatch(1);
  const changes = [
    { model: 'stand-in:other' },
    { instructions: 'Be brief.' },
    { tools: ['demo_lookup'] },
    { output_schema: {} },
    { params: { seed: 1 } },
    { max_turns: 3 },
  ];
  const second = await runBatch(0, {
    jobs: changes.map((change) => ({ prompt: 'row 0', ...change })),
    reuse: first.id,
  });
  expect((await rowsOf(second)).map(({ reused_from }) => reused_from !== null)).toEqual([
    ...Array(5).fill(false),
    true,
  ]);
});

test('an answer to a further prompt is not reused, nor one that has gone meanwhile, and a retry runs', async () => {
  answerAnew();
  const jobs = asking('kept', 'asked more', 'asked more later', 'erased later').map((job) => ({
    ...job,
    custom_id: job.prompt,
  }));
  const first = await runBatch(0, { jobs });
  const before = await rowsOf(first);
  await resume(before[1], { prompt: 'And in French?' });
  const second = await runBatch(0, { jobs, reuse: first.id, first: 1 });
  await resume(before[2], { prompt: 'And in French?' });
  expect((await pool.delete(`/v1/jobs/${before[3].id}`)).status).toBeLessThan(300);
  answerAnew();
  await resume(second);
  expect((await rowsOf(second)).map(({ reused_from }) => reused_from)).toEqual([before[0].id, null, null, null]);
  expect(standIn.callCount).toBe(3);

  await pool.post(`/v1/batches/${second.id}/retry`, { custom_ids: ['kept'] });
  await atRest(second);
  expect((await rowsOf(second))[0]).toMatchObject({ reused_from: null, output: `${answers}` });
});

test('reused rows count neither in the mean of a forecast nor among its rows', async () => {
  answerAnew();
  const first = await runBatch(0, { jobs: asking('a', 'b') });
  const jobs = asking('a', 'new', 'b', 'newer', 'newest').map((job) => ({ ...job, custom_id: job.prompt }));
  expect(await runBatch(0, { jobs, reuse: first.id, first: 1 })).toMatchObject({
    status: 'paused',
    forecast_usd: null,
  });
  const trial = await runBatch(0, { jobs, reuse: first.id, first: 2 });
  expect(trial.spent.usd).toBeGreaterThan(0);
  expect(trial.forecast_usd).toBeCloseTo(3 * trial.spent.usd, 9);
});

test("a fallback's answer is reused only by a row that allows that model", async () => {
  standIn.reset(({ body }) => (body.model === 'dead' ? { status: 402, error: { message: 'No credit.' } } : {}));
  const row = { prompt: 'Go.', model: 'stand-in:dead' };
  const first = await runBatch(0, { jobs: [{ ...row, fallback_models: [MODEL] }] });
  answerAnew();
  const again = { jobs: [row, { ...row, fallback_models: [MODEL] }], reuse: first.id };
  expect((await pool.post('/v1/batches?dry_run=true', again)).body.reused_rows).toBe(1);
  expect(await rowsOf(await runBatch(0, again))).toMatchObject([
    { answered_by: row.model, reused_from: null },
    { answered_by: MODEL, reused_from: expect.any(String) },
  ]);
});

test("another key's batch is refused like one that does not exist", async () => {
  answerAnew();
  const { id } = await runBatch(1);
  for (const reuse of [id, 'batch_none', '']) {
    const { status, body } = await httpClient(pool.url, TEAM).post('/v1/batches', { jobs: asking('row 0'), reuse });
    expect([status, body.error.param]).toEqual([400, 'reuse']);
  }
});
