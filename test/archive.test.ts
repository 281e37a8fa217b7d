import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { get as download, type IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { checkAnswers, resultsOf, type Scene, whenOutOfRedis } from './support/crashes/scene.js';
import { archivedIds, DATABASES, query, USUAL_DATABASE } from './support/database.js';
import { gate } from './support/gate.js';
import { callsOnce, rows, startEndpoint, workOn } from './support/jobs.js';
import { MODEL, startPool, takesTurns } from './support/pool.js';
import { tempFolder } from './support/processes.js';
import { until } from './support/until.js';

const ODD = 'NUL \0, half a pair \ud83d, \u2028, "quotes", \\u0000, a line\nbreak, 😀 and $1';
const rowOf = (batch, number) => ({ id: `${batch.id.replace('batch_', 'job_')}_${String(number).padStart(6, '0')}` });

describe.for(DATABASES)('on %s', (database) => {
  const clockFile = join(tempFolder(), 'offset');
  let pool: Scene;
  let endpoint: Awaited<ReturnType<typeof startEndpoint>>;
  let offsetMs = 0;

  beforeAll(async () => {
    writeFileSync(clockFile, '0');
    endpoint = await startEndpoint();
    const started = await startPool({
      database,
      env: {
        CLOCK_OFFSET_FILE: clockFile,
        NODE_OPTIONS: `--import ${new URL('support/shifted-clock.mjs', import.meta.url)}`,
      },
      provider: { max_concurrent: 200 },
      config: {
        webhooks: { secret: `whsec_${btoa('a key for these tests only')}`, allow_hosts: ['127.0.0.1'] },
        tools: { refund: { http: endpoint.url, approval: true }, clerk: { agent: 'clerk' }, boss: { agent: 'boss' } },
        agents: { clerk: { tools: ['refund'] }, boss: { tools: ['clerk'] }, writer: { instructions: 'Be brief.' } },
      },
    });
    pool = { ...started, ...workOn(started) };
  });
  afterAll(() => Promise.all([pool.stop(), endpoint.close()]));

  async function letRest() {
    offsetMs += 121_000;
    writeFileSync(clockFile, String(offsetMs));
    pool.api.signal('SIGUSR2');
    await pool.api.waitForOutput(new RegExp(`Clock moved by ${offsetMs}`));
  }
  const submit = async (body) => (await pool.post('/v1/batches', body)).body;
  const listed = async (filter) => (await pool.get(`/v1/jobs?limit=1000&${filter}`)).body.data;
  const hooksAt = (path) => endpoint.requests.filter((hook) => hook.path === path).map(({ body }) => JSON.parse(body));
  const usesItsTool = (call) =>
    callsOnce({ name: call.body.tools[0].function.name, arguments: { task: 'Refund.' } })(call);

  describe('parked work leaves Redis, and comes back', () => {
    test('a family of sub-agents, for an approval or to be cancelled', async () => {
      pool.standIn.reset(usesItsTool);
      const [single, doomed] = [await pool.run({ tools: ['boss'] }), await pool.run({ tools: ['boss'] })];
      const batch = await submit({ jobs: rows(2), defaults: { tools: ['boss'] } });
      await pool.when(batch, ({ counts }) => counts.waiting === 2);
      const transcript = await pool.messages(single);
      await letRest();
      await whenOutOfRedis(pool, { id: 'job_' });
      expect([await pool.read(single), await pool.messages(single)]).toEqual([single, transcript]);
      expect(await listed('status=waiting')).toHaveLength(12);

      for (const job of [single, await pool.read(rowOf(batch, 1))]) {
        await pool.answer(job, { tool_call_id: job.pending_tool_calls[0].id, approve: true });
        await pool.when(job, ({ output }) => /found/.test(output));
      }
      await pool.cancel(doomed);
      expect((await pool.cancel(batch)).counts).toMatchObject({ completed: 1, cancelled: 1, waiting: 0 });
      expect([await listed('status=waiting'), pool.standIn.callCount]).toEqual([[], 18]);
      await whenOutOfRedis(pool, { id: 'job_' }, batch);
    });

    test('paused rows, which go on where they were', async () => {
      const { opened, open } = gate();
      pool.standIn.reset((call) => opened.then(() => takesTurns(2)(call)));
      const batch = await submit({ jobs: rows(30), defaults: { tools: ['demo_lookup'] } });
      await pool.standIn.waitForCalls(30);
      await pool.post(`/v1/batches/${batch.id}/pause`);
      open();
      await pool.when(batch, ({ counts }) => counts.paused === 30);
      await letRest();
      await whenOutOfRedis(pool, { id: 'job_' });
      await pool.resume(batch);
      await checkAnswers(pool, batch);
      expect(pool.standIn.callCount).toBe(60);
    });

    test('retried rows, of which only some hundreds wait in Redis, and all slots are filled', async ({ skip }) => {
      skip(database !== USUAL_DATABASE, 'It is long, and its queries are those of paused rows.');
      pool.standIn.reset(() => ({ text: 'First try.' }));
      const batch = await pool.runBatch(700);
      await pool.post('/v1/pool/pause');
      await pool.post(`/v1/batches/${batch.id}/retry`, { stop_reasons: ['end_turn'] });
      await until(async () => (await pool.redis.client.keys('{stipend}:job_*:spec')).length === 500);
      await letRest();
      await whenOutOfRedis(pool, { id: 'job_' });

      const { opened, open } = gate();
      pool.standIn.reset((call) => opened.then(() => takesTurns(1)(call)));
      await pool.post('/v1/pool/continue');
      await until(() => pool.standIn.inFlight === 100, { timeoutMs: 10_000 }).finally(open);
      await checkAnswers(pool, batch);
      expect(pool.standIn.callCount).toBe(700);
    });
  });

  describe('work in the database', () => {
    test('rows that are no jobs yet are read, listed and cancelled', async () => {
      pool.standIn.reset(takesTurns(1));
      const batch = await pool.runBatch(6, { first: 2 });
      const numbers = async (filter) =>
        (await listed(`batch_id=${batch.id}&${filter}`)).map(({ id }) => Number(id.slice(-6)));
      expect(await pool.messages(rowOf(batch, 6))).toEqual([{ role: 'user', content: 'row 5' }]);
      expect((await pool.get(`/v1/jobs/${rowOf(batch, 7).id}`)).status).toBe(404);
      expect((await pool.cancel(rowOf(batch, 4))).status).toBe('cancelled');
      expect([await numbers('status=paused'), await numbers('status=cancelled')]).toEqual([[3, 5, 6], [4]]);
      expect((await pool.resume(batch)).counts).toMatchObject({ completed: 5, cancelled: 1, queued: 0 });
      expect(pool.standIn.calls.map(({ prompt }) => prompt)).not.toContain('row 3');

      for (const defaults of [{}, { webhook_url: `${endpoint.url}/unstarted` }]) {
        const doomed = await pool.runBatch(250, { first: 1, defaults });
        expect((await pool.cancel(doomed)).counts).toMatchObject({ completed: 1, cancelled: 249, paused: 0 });
        expect(await listed(`batch_id=${doomed.id}&stop_reason=cancelled`)).toHaveLength(249);
        await whenOutOfRedis(pool, doomed);
      }
      await until(() => new Set(hooksAt('/unstarted').map(({ data }) => data.id)).size === 250);
    });

    test('a trial may be longer than any batch', async () => {
      await checkAnswers(pool, await submit({ jobs: rows(2), first: 2 ** 40 }));
    });

    test('an erased row keeps its place and its cost, and nothing that was said', async () => {
      const jobs = ['a', 'b', 'c'].map((custom_id) => ({
        custom_id,
        prompt: 'Secret.',
        metadata: { note: 'Secret.' },
      }));
      pool.standIn.reset(takesTurns(1));
      const batch = await pool.runBatch(0, { jobs, first: 1 });
      expect((await pool.delete(`/v1/jobs/${rowOf(batch, 2).id}`)).status).toBe(409);
      await pool.cancel(rowOf(batch, 2));
      const { spent } = await pool.cancel(batch);
      for (const number of [1, 2, 3])
        expect((await pool.delete(`/v1/jobs/${rowOf(batch, number).id}`)).status).toBe(200);

      const results = await resultsOf(pool, batch);
      expect(results).toMatchObject([
        { custom_id: 'a', status: 'completed', output: null, spent, detail: expect.stringContaining('erased') },
        { custom_id: 'b', status: 'cancelled' },
        { custom_id: 'c', status: 'cancelled' },
      ]);
      for (const job of results) expect(await pool.messages(job)).toEqual([]);
      const stored = await Promise.all(
        ['jobs', 'batch_rows', 'batches'].map((table) => query(pool.databaseUrl, `select * from ${table}`)),
      );
      expect(JSON.stringify([results, stored])).not.toContain('Secret.');
      expect(await archivedIds(pool.databaseUrl)).not.toContain(`logs ${results[0].id}`);
    });

    test('odd text comes back as it was, wherever it stood', async () => {
      pool.standIn.reset((call) =>
        call.turn === 1 ? { toolCalls: [{ name: 'refund', arguments: { ODD } }] } : { text: ODD },
      );
      const fields = { prompt: ODD, instructions: ODD, custom_id: ODD, metadata: { [ODD]: ODD }, tools: ['refund'] };
      const batch = await submit({ jobs: [{ ...fields, model: `stand-in:${ODD}` }], metadata: fields.metadata });
      const row = await pool.when(rowOf(batch, 1), ({ status }) => status === 'waiting');
      await pool.answer(row, { tool_call_id: row.pending_tool_calls[0].id, approve: false, reason: ODD });
      await pool.when(row, ({ status }) => status === 'completed');
      await whenOutOfRedis(pool, row, batch);
      expect(await pool.read(row)).toMatchObject({
        custom_id: ODD,
        metadata: fields.metadata,
        output: ODD,
        model: `stand-in:${ODD}`,
      });
      expect((await pool.read(batch)).metadata).toEqual(fields.metadata);
      expect((await pool.messages(row)).map(({ content }) => content?.endsWith(ODD) ?? null)).toEqual([
        true,
        true,
        null,
        true,
        true,
      ]);
      for (const path of ['v1/jobs', 'v1/batches', 'openai/v1/files', 'openai/v1/batches'])
        expect((await pool.get(`/${path}/a%00b`)).status).toBe(404);
    });

    test('a webhook has the job as it ended, though it is continued or deleted at once', async () => {
      pool.standIn.reset(({ turn, prompt }) => ({
        text: `Answer ${turn} to ${prompt}`,
        delayMs: turn === 1 ? 0 : 100,
      }));
      const ended = await Promise.all(
        rows(32).map(async (fields, i) => {
          const job = await pool.run({ ...fields, webhook_url: `${endpoint.url}/at-once` });
          const path = `/v1/jobs/${job.id}`;
          const { status } = await (i % 2 ? pool.delete(path) : pool.post(`${path}/continue`, { prompt: 'More.' }));
          expect(status).toBeLessThan(300);
          return job;
        }),
      );
      await until(() => hooksAt('/at-once').length === 32 + 16);
      expect(hooksAt('/at-once').map(({ data }) => data)).toEqual(expect.arrayContaining(ended));
    });

    test('a download whose batch is deleted breaks off, and does not end like a whole file', async () => {
      pool.standIn.reset(() => ({ text: 'Long. '.repeat(20_000), outputTokens: 10 }));
      const lines = rows(210).map(({ prompt }) => ({
        custom_id: prompt,
        method: 'POST',
        url: '/v1/chat/completions',
        body: { model: MODEL, messages: [{ role: 'user', content: prompt }] },
      }));
      const form = new FormData();
      form.set('purpose', 'batch');
      form.set('file', new Blob(lines.map((line) => `${JSON.stringify(line)}\n`)), 'input.jsonl');
      const input_file_id = (await pool.post('/openai/v1/files', form)).body.id;
      const request = { input_file_id, endpoint: '/v1/chat/completions', completion_window: '24h' };
      const batch = await pool.atRest((await pool.post('/openai/v1/batches', request)).body);
      const { output_file_id } = (await pool.get(`/openai/v1/batches/${batch.id}`)).body;

      const results = `/v1/batches/${batch.id}/results`;
      const unread = await Promise.all(
        [results, `${results}?format=csv`, `/openai/v1/files/${output_file_id}/content`].map(
          async (path) => (await once(download(pool.url + path), 'response'))[0] as IncomingMessage,
        ),
      );
      expect((await pool.delete(`/v1/batches/${batch.id}`)).status).toBe(200);
      for (const response of unread) await expect(text(response)).rejects.toThrow('aborted');
    });

    test('a change of the configuration alters no row that was submitted before it', async () => {
      pool.standIn.reset(takesTurns(1));
      const batch = await pool.runBatch(3, { first: 1, defaults: { agent: 'writer' } });
      const orphans = await pool.runBatch(0, { first: 1, jobs: [...rows(1), { prompt: 'Go.', tools: ['clerk'] }] });
      const path = join(pool.cwd, 'stipend.yaml');
      const { providers, models } = parse(readFileSync(path, 'utf8'));
      writeFileSync(
        path,
        stringify({ providers, models, defaults: { model: 'demo:agent', instructions: 'Be long.' } }),
      );
      await pool.api.stop();
      await pool.add('up', { PORT: String(pool.api.port) });

      pool.standIn.reset();
      await pool.resume(batch);
      await checkAnswers(pool, batch);
      expect(pool.standIn.calls.map(({ body }) => body.messages[0].content)).toEqual(['Be brief.', 'Be brief.']);
      await pool.post(`/v1/batches/${orphans.id}/continue`);
      await pool.when(rowOf(orphans, 2), ({ detail }) => /no tools.clerk/.test(detail));
    });
  });
});
