import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'csv-parse/sync';
import { afterAll, describe, expect, test } from 'vitest';
import { DATABASES } from './support/database.js';
import { followEvents } from './support/events.js';
import { gate } from './support/gate.js';
import { startEndpoint, workOn } from './support/jobs.js';
import { MODEL, startPool } from './support/pool.js';

const tool = await startEndpoint();
const DEAR = 'stand-in:dear';
const config = {
  models: { [DEAR]: { input_usd_per_mtok: 20, output_usd_per_mtok: 100 } },
  agents: { clerk: { tools: ['refund'] } },
  tools: { clerk: { agent: 'clerk' }, refund: { http: tool.url, approval: true } },
};
const env = { STIPEND_API_KEY: 'admin-key-for-the-tests' };
const pools = await Promise.all(DATABASES.map((database) => startPool({ database, config, env })));
afterAll(() => Promise.all([tool.close(), ...pools.map((pool) => pool.stop())]));

/** $0.002 on MODEL. */
const USED = { inputTokens: 500, outputTokens: 100 };
const output_schema = { type: 'object', properties: { label: {}, confidence: {} } };
const numbered = (count: number) => Array.from({ length: count }, (_, i) => ({ n: String(i + 1) }));
const refused = (message: string) => ({ status: 400, error: { message } });

function on(pool) {
  const work = workOn(pool);
  const query = (pairs) => new URLSearchParams(pairs).toString();
  const list = (batch, ...pairs) => pool.get(`/v1/jobs?${query([['batch_id', batch.id], ['limit', 1000], ...pairs])}`);
  const where = async (batch, ...conditions: string[]) => {
    const { body } = await list(batch, ...conditions.map((condition) => ['where', condition]));
    return body.data ?? body.error;
  };
  return {
    ...work,
    pool,
    standIn: pool.standIn,
    list,
    where,
    submit: (jobs: object[], options = {}) => work.runBatch(0, { jobs, template: '{{n}}', ...options }),
    ids: async (batch, ...conditions: string[]) => (await where(batch, ...conditions)).map((job) => job.custom_id),
    retry: async (batch, body, how = 'wait=40') => (await pool.post(`/v1/batches/${batch.id}/retry?${how}`, body)).body,
    quote: async (batch, body = {}) => (await pool.post(`/v1/batches/${batch.id}/continue?dry_run=true`, body)).body,
    results: async (batch, ...pairs) => (await pool.get(`/v1/batches/${batch.id}/results?${query(pairs)}`)).body,
    prompts: () => pool.standIn.calls.map(({ prompt }) => prompt).sort(),
  };
}

describe.each(DATABASES.map((database, i) => [database, on(pools[i])] as const))('on %s', (_, site) => {
  const { pool, standIn, submit, resume, retry, quote, where, ids, list, results, prompts, cancel } = site;

  test('two models try one sample, one runs the rest, and only the doubtful rows are paid for again', async () => {
    standIn.reset(({ prompt, body }) => {
      const isSure = body.model === 'dear' || Number(prompt) % 10 !== 0;
      return { ...USED, text: JSON.stringify({ label: isSure ? ' YES' : 'no', confidence: isSure ? 0.9 : 0.25 }) };
    });
    const jobs = numbered(60).map((row) => ({ ...row, Truth: row.n === '60' ? '' : 'yes' }));
    const options = { sample: 20, id_field: 'n', expect: { label: 'truth' }, defaults: { output_schema } };
    const cheap = await submit(jobs, options);
    const dear = await submit(jobs, { ...options, overrides: { model: DEAR } });
    const sample = await ids(cheap, 'status!=paused');
    expect(await ids(dear, 'status=completed')).toEqual(sample);
    expect(new Set(sample.map((n) => Math.ceil(n / 10))).size).toBe(6);
    const wrong = sample.filter((n) => n % 10 === 0);
    expect(wrong.length).toBeGreaterThan(0);
    expect(await ids(cheap, 'matched=false')).toEqual(wrong);
    expect([cheap, dear]).toMatchObject([
      { pause_reason: 'trial', sample: 20, model: MODEL, forecast_usd: 0.12, score: { matched: 20 - wrong.length } },
      { template: '{{n}}', model: DEAR, forecast_usd: 1.2, score: { matched: 20, compared: 20 } },
    ]);

    expect((await cancel(dear)).counts).toMatchObject({ completed: 20, cancelled: 40 });
    expect(await where(dear, 'stop_reason=cancelled', 'input.n>0')).toHaveLength(40);
    expect(await quote(cheap, { budget: { usd: 1 } })).toEqual({
      rows: 40,
      priced_rows: 40,
      likely_usd: 0.08,
      worst_case_usd: 0.96,
      ends_trial: true,
    });
    expect(await resume(cheap)).toMatchObject({ status: 'finished', score: { matched: 54, compared: 59 } });
    expect(standIn.callCount).toBe(80);

    const doubtful = { where: ['output.confidence < 0.5'], overrides: { model: DEAR } };
    expect(await retry(cheap, doubtful, 'dry_run=true')).toMatchObject({ rows: 6, likely_usd: 0.12 });
    expect(await retry(cheap, doubtful)).toMatchObject({
      retried: { rows: 6, unstarted_rows: 0 },
      score: { matched: 59, compared: 59 },
    });
    expect(standIn.callCount).toBe(86);
    expect(parse(await results(cheap, ['format', 'csv']), { bom: true, columns: true })[9]).toMatchObject({
      custom_id: '10',
      n: '10',
      matched: 'true',
      answered_by: DEAR,
      previous_output: '{"label":"no","confidence":0.25}',
    });
    const chosen = [
      ['where', `model=${DEAR}`],
      ['where', 'input.n>=50'],
      ['columns', 'confidence,input.truth'],
      ['columns', 'N'],
    ];
    expect(await results(cheap, ['format', 'csv'], ...chosen)).toContain(
      'confidence,Truth,n\r\n0.9,yes,50\r\n0.9,,60\r\n',
    );
    expect(await results(cheap, ...chosen)).toContain('{"confidence":0.9,"Truth":"yes","n":"50"}\n');
    expect((await results(cheap, ['columns', 'label,colour'])).error.message).toMatch(/no column "colour".*"Truth"/);
  });

  test('where takes numbers by value and any text as text, in rows that have run and rows that have not', async () => {
    const cells = ['9', '10', '1e1', '', 'a%_\'"\\ <=b', 'É\0\n', '12345678901234567890', '12345678901234567891'];
    standIn.reset(({ prompt }) => ({ text: `said ${prompt}` }));
    const jobs = [...cells, ...cells].map((cell, i) => ({ n: i % 8, 'a>b': cell, custom_id: String(i) }));
    const batch = await submit(jobs, { template: '{{a>b}}.', first: 8 });
    const inBoth = (...rows: number[]) => [...rows, ...rows.map((row) => row + 8)].map(String);
    for (const [condition, rows] of Object.entries({
      'input.a>b<10': inBoth(0),
      'input.a>b = 10.0': inBoth(1, 2),
      'input.a>b=': inBoth(3),
      'input.a>b~%_\'"\\ <=': inBoth(4),
      'input.a>b~é\0': inBoth(5),
      'input.a>b>12345678901234567890': inBoth(7),
      "input.a>b=' or 1=1 --": [],
      'output=SAID 9.': ['0'],
      'custom_id=15': ['15'],
      'turns>1': [],
    }))
      expect(await ids(batch, condition), condition).toEqual(rows);
    expect(await ids(batch, 'cost_usd>0', 'tool_errors=0', 'input.n<=1')).toEqual(['0', '1']);
    expect((await list(batch, ['search', 'É'])).body.data.map((job) => job.custom_id)).toEqual(inBoth(5));
    expect((await list(batch, ['search', 'SAID 1e'])).body.data).toMatchObject([{ custom_id: '2' }]);

    for (const [condition, message] of Object.entries({
      'colour=red': /no field "colour".*stop_reason/,
      'input.colour=red': /no field "input.colour".*"a>b"/,
      'output.label=x': /no field "output.label"/,
      'status!=complete': /never "complete"/,
      'turns<many': /is a number/,
      status: /no operator/,
    })) {
      const error = { param: 'where', message: expect.stringMatching(message) };
      expect(await where(batch, condition)).toMatchObject(error);
      expect((await retry(batch, { where: [condition] })).error).toMatchObject(error);
    }

    const large = await submit(numbered(3000), { sample: 3, id_field: 'n' });
    expect(await ids(large, 'input.n~999')).toEqual(['999', '1999', '2999']);
    const page = await list(large, ['status', 'paused'], ['after', `${large.id.replace('batch', 'job')}_002500`]);
    expect(page.body.data.length + (await ids(large, 'input.n>2500', 'turns=1')).length).toBe(500);
    await Promise.all([cancel(batch), cancel(large)]);
    expect((await pool.get(`/v1/batches?search=${encodeURIComponent('{A>B}')}`)).body.data).toMatchObject([
      { id: batch.id },
    ]);
  });

  test('a retry by a misspelt deeper name is refused, and pays for nothing', async () => {
    const addresses = [{}, { city: 'Oslo' }, { city: 'Bergen' }];
    standIn.reset(({ prompt }) => ({ ...USED, text: JSON.stringify({ label: addresses[prompt - 1] }) }));
    const jobs = numbered(3).map((row, i) => ({ ...row, home: addresses[i] }));
    const batch = await submit(jobs, { defaults: { output_schema } });
    for (const name of ['output.label.cty', 'input.home.cty']) {
      const message = expect.stringContaining(`No row has a field "${name}".`);
      expect((await retry(batch, { where: [`${name}!=Oslo`] })).error).toMatchObject({ param: 'where', message });
    }
    expect(standIn.callCount).toBe(3);
    const where = ['output.label.City!=Oslo', 'input.home.city!=Bergen'];
    expect((await retry(batch, { where })).retried.rows).toBe(1);
  });

  test('after Redis was emptied, a sample keeps its score and its revision, and no row runs twice', async () => {
    standIn.reset(({ prompt }) => ({ ...USED, text: prompt }));
    const batch = await submit(numbered(12), { sample: 4, expect: { output: 'n' } });
    await retry(batch, { stop_reasons: [], template: '{{n}}.0' });
    const sample = await where(batch, 'matched=true');
    await pool.redis.client.flushall();
    await site.when(batch, ({ pause_reason }) => pause_reason === 'fault');
    expect(await resume(batch)).toMatchObject({ pause_reason: 'trial', template: '{{n}}.0', forecast_usd: 0.024 });
    expect((await resume(batch)).score).toEqual({ matched: 12, compared: 12 });
    expect(prompts().filter((prompt) => !prompt.endsWith('.0'))).toEqual(sample.map(({ output }) => output).sort());
    expect(standIn.callCount).toBe(12);
  });
});

describe('a trial', () => {
  const { pool, standIn, submit, resume, retry, quote, where, results, prompts, read, atRest, cancel } = on(pools[0]);
  const all = ['status!=cancelled'];
  const told = () => standIn.calls.map(({ body }) => body.messages.map(({ content }) => content).join(' / ')).sort();

  test("passes a retry's template and instructions on to the rest, filled once and as the file wrote them", async () => {
    standIn.reset(() => USED);
    const form = new FormData();
    form.set('file', new Blob(['{"n": 1.50, "Note": "{{n}}"}\n{"n": 2.50, "Note": "b"}\n']), 'rows.jsonl');
    expect((await pool.post('/v1/batches/columns', form)).body.input).toEqual(['n', 'Note']);
    const overrides = { instructions: 'Mind {{note}}, {{other}}.', max_turns: 2 };
    form.set('options', JSON.stringify({ template: 'Old {{n}}', first: 1, overrides }));
    expect((await pool.post('/v1/batches?dry_run=true', form)).body).toMatchObject({
      columns: { input: ['n', 'Note'] },
      first_row: { prompt: 'Old 1.50', instructions: 'Mind {{n}}, {{other}}.' },
    });
    const batch = (await pool.post('/v1/batches?wait=40', form)).body;
    expect((await retry(batch, { where: all, template: '{{m}}' })).error.message).toMatch(/needs "m"/);
    expect((await retry(batch, { template: '{{m}}' })).error.message).toMatch(/Row 2.*needs "m"/);
    expect(await retry(batch, { where: all, template: 'New {{n}}' })).toMatchObject({
      pause_reason: 'trial',
      retried: { rows: 1, unstarted_rows: 1, changed: ['template'] },
    });
    await retry(batch, { where: all, overrides: { instructions: 'See {{n}}.', limits: { turns: 7 } } });
    expect((await pool.get(`/v1/batches/${batch.id}/plan`)).body).toMatchObject({
      options: { template: 'New {{n}}' },
      next_row: { prompt: 'New 2.50', limits: { turns: 7 } },
    });
    await resume(batch);
    expect(told()).toEqual([
      'Mind {{n}}, {{other}}. / New 1.50',
      'Mind {{n}}, {{other}}. / Old 1.50',
      'See 1.50. / New 1.50',
      'See 2.50. / New 2.50',
    ]);
  });

  test('reruns its rows with all that has changed, and says how many ran before that', async () => {
    standIn.reset(() => USED);
    const batch = await submit(numbered(20), { first: 4 });
    const changed = await retry(batch, { stop_reasons: [], template: 'New {{n}}', overrides: { model: DEAR } });
    expect(changed).toMatchObject({ outdated_rows: 4, forecast_range_usd: null });

    standIn.reset(() => USED);
    expect(await retry(batch, { where: ['input.n<2'] })).toMatchObject({ outdated_rows: 3, forecast_usd: 0.348 });
    expect(await resume(batch, { max_turns: 5 })).toMatchObject({ pause_reason: 'trial', counts: { completed: 4 } });
    expect((await resume(batch, { budget: { usd: 9 }, only_budget: true })).pause_reason).toBe('trial');
    await resume(batch);
    expect(await retry(batch, { where: ['input.n<=4', 'input.n>1'] })).toMatchObject({ outdated_rows: 0 });
    expect(prompts()).toEqual(
      numbered(20)
        .map(({ n }) => `New ${n}`)
        .sort(),
    );
    expect(new Set(standIn.calls.map(({ body }) => body.model))).toEqual(new Set(['dear']));
    expect((await pool.get(`/v1/batches/${batch.id}/plan`)).body.options.first).toBe(4);
  });

  test('refuses a schema that it could not be scored by, and operators of other languages', async () => {
    standIn.reset(() => ({ text: '{"label":"e\u0301"}' }));
    const batch = await submit([{ n: 'é' }, { n: '2' }], {
      first: 1,
      expect: { label: 'n' },
      defaults: { output_schema },
    });
    expect(batch.score).toEqual({ matched: 1, compared: 1 });
    const other = { output_schema: { type: 'object', properties: { verdict: {} } } };
    expect((await retry(batch, { overrides: other })).error.param).toBe('expect.label');
    for (const slip of ['input.n<>2', 'input.n=<2', 'input.n<0,8'])
      expect((await where(batch, slip)).param).toBe('where');
    expect(await where(batch, 'input.n!="2"')).toHaveLength(1);
  });

  test('refuses a template that would make a row too large, whether or not it has run', async () => {
    standIn.reset(() => USED);
    const long = 'x'.repeat(1000);
    const batch = await submit(
      [1, 2].map((n) => ({ n, long })),
      { first: 1 },
    );
    for (const picks of [{ where: all }, { stop_reasons: [] }]) {
      const { error } = await retry(batch, { ...picks, template: '{{long}}'.repeat(9000) });
      expect(error).toMatchObject({ code: 'too_large', message: expect.stringContaining('8 MB') });
    }
  });

  test('that a fault paused gives the new model to the rows that were waiting too', async () => {
    standIn.reset(({ body }) => (body.model === 'dear' ? USED : { status: 401, error: { message: 'Wrong key.' } }));
    const batch = await submit(numbered(6), { first: 3, overrides: { model: 'stand-in:locked' } });
    await workOn(pool).when(batch, ({ counts }) => counts.running === 0);
    expect((await retry(batch, { overrides: { model: DEAR } })).retried.unstarted_rows).toBe(6);
    expect(await quote(batch)).toMatchObject({ rows: 3, ends_trial: false });
    await pool.post('/v1/pool/continue', {});
    expect(await resume(batch)).toMatchObject({ pause_reason: 'trial', model: DEAR, counts: { completed: 3 } });
  });

  test('that is still running stays one when it gets a budget, and its running rows can be picked', async () => {
    const held = gate();
    standIn.reset(() => held.opened.then(() => USED));
    const { body: batch } = await pool.post('/v1/batches', { jobs: numbered(400), template: '{{n}}', sample: 2 });
    await standIn.waitForCalls(2);
    expect((await where(batch, 'status=running')).map(({ input }) => input.n).sort()).toEqual(prompts());
    expect(await quote(batch, { budget: { usd: 1 } })).toMatchObject({ rows: 2, ends_trial: false, likely_usd: null });
    await pool.post(`/v1/batches/${batch.id}/continue`, { budget: { usd: 1 } });
    held.open();
    expect(await atRest(batch)).toMatchObject({ pause_reason: 'trial', budget: { usd: 1 }, counts: { completed: 2 } });
    expect(await retry(batch, { where: all, budget: { usd: 2 } })).toMatchObject({ first: 2, budget: { usd: 2 } });
    expect(standIn.callCount).toBe(4);
    await cancel(batch);
  });

  test('forecasts by last tries, without free failures, and at the price that the rest will have', async () => {
    standIn.reset(({ prompt }) => (Number(prompt) % 2 ? USED : refused(`Row ${prompt} is odd.`)));
    const batch = await submit(numbered(100), { first: 10 });
    expect(batch).toMatchObject({
      forecast_usd: 0.2,
      errors: [{ count: 5, message: expect.stringMatching(/is odd/) }],
    });
    standIn.reset(() => USED);
    // The five answers that were thrown away have been paid for all the same.
    expect(await retry(batch, { where: all })).toMatchObject({ forecast_usd: 0.21, errors: [] });
    const changed = await retry(batch, { overrides: { model: DEAR } });
    expect(changed).toMatchObject({ forecast_usd: 1.83, forecast_range_usd: null });
    expect((await retry(batch, { where: ['input.n<3'], overrides: { model: DEAR } })).forecast_usd).toBe(1.87);
    await cancel(batch);
  });

  test('of uneven rows has a range that holds what the batch then costs', async () => {
    standIn.reset(({ prompt }) => ({ inputTokens: 10 + Math.round(Number(prompt) ** 3 / 5000), outputTokens: 1 }));
    const batch = await submit(numbered(150), { sample: 50 });
    const [low, high] = batch.forecast_range_usd;
    const { spent, forecast_range_usd } = await resume(batch);
    expect([low < spent.usd, spent.usd < high, high < 1.5 * spent.usd]).toEqual([true, true, true]);
    expect(forecast_range_usd).toEqual([spent.usd, spent.usd]);
  });

  test("counts its sub-agents' cost and not their answers, and keeps who approved their calls", async () => {
    standIn.reset(({ prompt, turn }) => {
      const call = prompt === 'Pay.' ? { name: 'refund' } : { name: 'clerk', arguments: { task: 'Pay.' } };
      return { ...USED, ...(turn === 1 ? { toolCalls: [call] } : { text: prompt }) };
    });
    const options = { template: '{{n}}', sample: 2, expect: { output: 'n' }, overrides: { tools: ['clerk'] } };
    const { body: batch } = await pool.post('/v1/batches', { jobs: numbered(10), ...options });
    await workOn(pool).when(batch, ({ counts }) => counts.waiting === 2);
    const waiting = (await pool.get('/v1/jobs?needs=approval')).body.data;
    expect(waiting).toMatchObject(Array(2).fill({ batch_id: batch.id, parent_id: null }));
    for (const row of waiting)
      await workOn(pool).answer(row, { tool_call_id: row.pending_tool_calls[0].id, approve: true, reason: 'Due.' });
    expect(await atRest(batch)).toMatchObject({ score: { matched: 2, compared: 2 }, forecast_usd: 0.08 });
    expect(await where(batch, 'output~pay')).toEqual([]);
    const { ended } = await followEvents(pool.url, waiting[0].id, { authorization: `Bearer ${env.STIPEND_API_KEY}` });
    expect(await ended).toContainEqual(
      expect.objectContaining({ type: 'tool.approved', by: batch.key, reason: 'Due.' }),
    );
    await cancel(batch);
  });

  test('pays for reused rows once a retry has changed the question', async () => {
    standIn.reset(() => USED);
    const earlier = await submit(numbered(10), { sample: 4 });
    const batch = await submit(numbered(10), { sample: 2, reuse: earlier.id });
    expect([batch.spent.usd, await results(batch, ['format', 'csv'])]).toEqual([
      0,
      expect.stringContaining('reused_from'),
    ]);
    expect((await retry(batch, { where: all, template: 'New {{n}}' })).forecast_usd).toBe(0.02);
    expect((await resume(batch)).spent.usd).toBe(0.02);
  });

  test('keeps the last answer through retries that fail, until the row is erased', async () => {
    standIn.reset(() => ({ text: '1' }));
    const batch = await submit(numbered(1), { expect: { output: 'n' } });
    standIn.reset(() => refused('It quotes the row.'));
    await retry(batch, { where: all });
    expect(await retry(batch, {})).toMatchObject({ score: { matched: 0, compared: 0 }, errors: [{ count: 1 }] });
    const [row] = await where(batch);
    expect(row).toMatchObject({ status: 'failed', output: null, previous_output: '1', matched: null });
    await pool.delete(`/v1/jobs/${row.id}`);
    expect([(await read(row)).previous_output, (await read(batch)).errors[0].message]).toEqual([null, '']);
  });

  test('keeps the data of a row that it reopens just before the row would be erased', async () => {
    for (let lateMs = 0; lateMs < 12; lateMs++) {
      standIn.reset(() => ({ delayMs: 50 }));
      const batch = await submit([{ n: 7 }], { template: 'Is {{n}} odd?' });
      const [row] = await where(batch);
      const [erasure] = await Promise.all([
        sleep(lateMs).then(() => pool.delete(`/v1/jobs/${row.id}`)),
        pool.post(`/v1/batches/${batch.id}/retry?wait=30`, { where: all }),
      ]);
      if (erasure.status === 200) continue;
      expect(erasure.status).toBe(409);
      await retry(batch, { where: all, template: 'Is {{n}} even?' });
      expect(standIn.calls.at(-1).prompt).toBe('Is 7 even?');
    }
  });

  test('says which budget has paused it', async () => {
    await pool.request('PUT', '/v1/customers/acme', { budget: { usd: 0.000001, per: 'day' } });
    for (const [options, budget] of [
      [{ budget: { usd: 0.000001 } }, { of: 'batch', resets_at: null }],
      [{ customer: 'acme' }, { of: 'customer', name: 'acme', resets_at: expect.stringMatching(/T00:00:00/) }],
    ]) {
      const batch = await submit(numbered(2), { ...options, first: 1 });
      expect([batch, ...(await where(batch))]).toMatchObject(Array(3).fill({ paused_by_budget: budget }));
      expect((await cancel(batch)).paused_by_budget).toBeNull();
    }
  });

  test.each([
    [{ first: 1, sample: 1 }, 'sample'],
    [{ expect: { output: 'truth' } }, 'expect.output'],
    [{ expect: { label: 'n' } }, 'expect.label'],
    [{ id_field: 'id' }, 'id_field'],
    [{ id_field: 'n' }, 'custom_id'],
  ])('with %j is refused before it costs anything', async (options, param) => {
    const { body } = await pool.post('/v1/batches', { jobs: [{ n: 1 }, { n: 1 }], template: '{{n}}', ...options });
    expect(body.error.param).toBe(param);
  });
});
