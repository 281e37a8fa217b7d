import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { archivedIds } from './support/database.js';
import { gate } from './support/gate.js';
import { type Pool, startPool } from './support/pool.js';
import { until } from './support/until.js';

const UNPRICED = 'stand-in:unpriced';

let pool: Pool;
beforeAll(async () => {
  pool = await startPool({
    config: { agents: { vague: { model: UNPRICED } }, tools: { ask_vague: { agent: 'vague', description: 'Asks.' } } },
  });
});
afterAll(() => pool.stop());

const storedKeys = async () => [
  ...(await pool.redis.client.keys('*')).filter((key) => /:(job|batch|idempotency)[_:]/.test(key)).sort(),
  ...(await archivedIds(pool.databaseUrl)),
];

async function expectRefusal(path: string, body: unknown, status: number, cause: RegExp) {
  const before = await storedKeys();
  const reply = await pool.post(path, body, { 'idempotency-key': 'refused' });
  expect(reply).toMatchObject({ status, body: { error: { message: expect.stringMatching(cause) } } });
  expect(await storedKeys()).toEqual(before);
  expect(pool.standIn.callCount).toBe(0);
}

describe('a refusal names its cause and stores nothing', () => {
  const budget = { usd: 1 };
  const audio = { prompt: undefined, messages: [{ role: 'user', content: [{ type: 'input_audio' }] }] };

  test.each<[object, RegExp]>([
    [{ max_turn: 3 }, /max_turn/],
    [{ prompt: undefined }, /prompt/],
    [{ tools: ['nope'] }, /no tool "nope"/],
    [{ agent: 'nope' }, /no agent "nope"/],
    [{ agent: '__proto__' }, /no agent "__proto__"/],
    [{ limits: { turns: 0 } }, /limits.turns: must be a positive integer, not 0/],
    [{ limits: { turns: '3' } }, /limits.turns: must be a positive integer/],
    [{ limits: { turn: 3 } }, /limits.turn: unknown key/],
    [{ limits: { turns: 1001 } }, /at most 1000/],
    [{ limits: {}, max_turns: 3 }, /not both/],
    [{ metadata: [] }, /metadata: must be a JSON object/],
    [{ budget: {} }, /budget: needs usd, tokens or both/],
    [{ budget: { usd: 0 } }, /budget.usd: .*above 0/],
    [{ budget: { usd: 1e-10 } }, /budget.usd: must be at least 0.000000001/],
    [{ budget, model: UNPRICED }, /No price is known for stand-in:unpriced.*input_usd_per_mtok/],
    [{ budget, tools: ['ask_vague'] }, /No price is known for stand-in:unpriced/],
    [{ budget, params: { web_search_options: {} } }, /params.web_search_options .*to the bill/],
    [{ budget, ...audio }, /"input_audio" content has no bound/],
    [{ params: { max_tokens: 5 } }, /max_output_tokens/],
    [{ output_schema: { type: 'nope' } }, /output_schema/],
  ])('as a job and as a row: %j', async (fields, cause) => {
    const job = { prompt: 'Hi', ...fields };
    await expectRefusal('/v1/jobs', job, 400, cause);
    await expectRefusal('/v1/batches', { jobs: [{ prompt: 'Fine' }, job] }, 400, cause);
  });

  test.each<[string, string, unknown, number, RegExp]>([
    ['malformed JSON', '/v1/jobs', '{"prompt": ', 400, /not valid JSON/],
    ['a malformed batch', '/v1/batches', '{"jobs": [{"prompt": "Hi"}, ', 400, /Line 1/],
    ['an array', '/v1/jobs', '[]', 400, /object/],
    ['a field named __proto__', '/v1/jobs', '{"prompt":"Hi","__proto__":{}}', 400, /__proto__: unknown key/],
    ['Latin-1', '/v1/jobs', Buffer.from('{"prompt":"café"}', 'latin1'), 400, /UTF-8/],
    ['deep JSON', '/v1/jobs', `{"metadata":${'['.repeat(99_999)}${']'.repeat(99_999)}}`, 400, /64/],
    ['an oversized job', '/v1/jobs', { prompt: 'x'.repeat(2 ** 23) }, 413, /8 MB/],
    ['a long wait', '/v1/jobs?wait=301', { prompt: 'Hi' }, 400, /wait: .*300/],
    ['an unknown query', '/v1/jobs?wiat=1', { prompt: 'Hi' }, 400, /wiat: unknown key/],
    ['an unknown job', '/v1/jobs/%00/cancel', {}, 404, /no job/],
    ['a broken path', '/v1/jobs/%E0/cancel', {}, 400, /percent/],
    ['no rows', '/v1/batches', { jobs: [] }, 400, /no rows/],
    ["a batch's budget", '/v1/batches', { budget, jobs: [{ prompt: 'Hi', model: UNPRICED }] }, 400, /No price/],
  ])('%s', (_name, path, body, status, cause) => expectRefusal(path, body, status, cause));
});

describe('odd text', () => {
  test('keys named __proto__ in metadata and input come back', async () => {
    const odd = '{"__proto__":{"a":1},"constructor":2}';
    const job = await pool.post('/v1/jobs?wait=30', `{"prompt":"Hi","metadata":${odd}}`);
    expect(JSON.stringify(job.body.metadata)).toBe(odd);
    const batch = await pool.post(
      '/v1/batches?wait=30',
      `{"jobs":[${odd}],"template":"{{__proto__}}","metadata":${odd}}`,
    );
    const [row] = (await pool.get(`/v1/jobs?batch_id=${batch.body.id}`)).body.data;
    expect([JSON.stringify(batch.body.metadata), JSON.stringify(row.input)]).toEqual([odd, odd]);
  });

  test('lone surrogates and NULs pass through unchanged', async () => {
    const odd = 'a\ud800b\u0000c\udfff';
    pool.standIn.reset((call) => ({ text: call.prompt }));
    const fields = { prompt: odd, custom_id: odd, metadata: { [odd]: odd } };
    const expected = { status: 'completed', output: odd.toWellFormed(), custom_id: odd, metadata: fields.metadata };
    expect((await pool.post('/v1/jobs?wait=30', fields)).body).toMatchObject(expected);
    const { id } = (await pool.post('/v1/batches?wait=30', { jobs: [fields] })).body;
    expect((await pool.post(`/v1/batches/${id}/retry?wait=30`, { custom_ids: [odd] })).body.usage.turns).toBe(2);
    expect(JSON.parse((await pool.get(`/v1/batches/${id}/results`)).body)).toMatchObject(expected);
  });
});

describe('without Redis', () => {
  const whenReady = () => until(async () => (await pool.get('/readyz')).status === 200);

  test.each([
    ['frozen', () => pool.redis.signal('SIGSTOP'), () => pool.redis.signal('SIGCONT')],
    ['killed', () => pool.redis.kill(), () => pool.redis.restart()],
  ])('%s: a submission gets 503 within 3 s, and never runs', async (_name, takeAway, bringBack) => {
    pool.standIn.reset(() => ({}));
    const newest = (await pool.get('/v1/jobs?limit=1')).body.data[0];
    await takeAway();
    const startedAt = performance.now();
    const replies = await Promise.all([
      pool.post('/v1/jobs', { prompt: 'Refused' }),
      pool.post('/v1/jobs', { prompt: 'Refused' }, { 'idempotency-key': 'outage' }),
      pool.post('/v1/batches', { jobs: [{ prompt: 'Refused' }] }),
      pool.get('/readyz'),
    ]);
    const tookMs = performance.now() - startedAt;
    const health = await pool.get('/healthz');
    await bringBack();
    expect([...replies, health].map((reply) => reply.status)).toEqual([503, 503, 503, 503, 200]);
    expect(tookMs).toBeLessThan(3000);

    await whenReady();
    const later = (await pool.post('/v1/jobs?wait=30', { prompt: 'Later' })).body;
    expect((await pool.get('/v1/jobs?limit=2')).body.data).toEqual([later, newest]);
    expect(pool.standIn.calls.map((call) => call.prompt)).toEqual(['Later']);
  });

  test('a job that was accepted before the outage is not reported as refused', async () => {
    const back = gate();
    pool.standIn.reset(() => back.opened.then(() => ({})));
    const waiting = pool.post('/v1/jobs?wait=30', { prompt: 'Accepted' });
    await pool.standIn.waitForCalls(1);
    await pool.redis.kill();
    const { status, body } = await waiting;
    await pool.redis.restart();
    back.open();
    expect(status).toBe(202);
    await whenReady();
    expect((await pool.get(`/v1/jobs/${body.id}?wait=30`)).body.status).toBe('completed');
  });
});
