import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { FORMAT_VERSION } from '../../src/shared/store/feed.js';
import { never, startEndpoint } from '../support/jobs.js';
import { startStandIn } from '../support/stand-in.js';
import { startStipend } from '../support/stipend.js';
import {
  ADMIN_KEY,
  ASKING,
  as,
  describeCalls,
  dumpKeys,
  dumpTables,
  finishWork,
  fixtureConfig,
  fixtureOf,
  fixtureReply,
  isWork,
  type Line,
  NARROW_MODEL,
} from '../support/stored-format.js';
import { until } from '../support/until.js';

// The fixture of a released format stays as it is. A change that it does not survive needs a new FORMAT_VERSION.
test(`writes the fixture of format ${FORMAT_VERSION}`, async () => {
  const [standIn, receiver] = [await startStandIn({ reply: fixtureReply }), await startEndpoint()];
  receiver.reset(() => 500);
  const config = fixtureConfig(standIn.url);
  const pool = await startStipend({ workers: 1, config, env: { STIPEND_API_KEY: ADMIN_KEY } });
  onTestFinished(async () => void (await Promise.all([pool.stop(), standIn.close(), receiver.close()])));
  const paths: string[] = [];
  const repeats: Line[] = [];

  async function submit(kind: 'jobs' | 'batches', body: object, status: string, headers = {}) {
    const { id } = (await pool.post(`/v1/${kind}`, body, headers)).body;
    const path = `/v1/${kind}/${id}`;
    await until(async () => (await pool.get(path)).body.status === status, { what: JSON.stringify(body) });
    if ('idempotency-key' in headers) repeats.push({ repeat: `/v1/${kind}`, body, headers, id });
    paths.push(path);
    return path;
  }
  async function submitToOpenAi(line: object) {
    const form = new FormData();
    form.set('purpose', 'batch');
    form.set('file', new Blob([JSON.stringify(line)]), 'in.jsonl');
    const file = (await pool.post('/openai/v1/files', form, as('team'))).body;
    const body = { input_file_id: file.id, endpoint: '/v1/chat/completions', completion_window: '24h' };
    const { id } = (await pool.post('/openai/v1/batches', body, as('team'))).body;
    const read = async () => (await pool.get(`/openai/v1/batches/${id}`)).body;
    await until(async () => ['completed', 'failed'].includes((await read()).status));
    const { output_file_id } = await read();
    const headers = { ...as('team'), 'x-stainless-retry-count': '1' };
    if (output_file_id) repeats.push({ repeat: '/openai/v1/batches', body, headers, id });
    paths.push(`/openai/v1/batches/${id}`, `/openai/v1/files/${file.id}/content`);
    return `/openai/v1/files/${output_file_id}`;
  }
  const rows = (...prompts: string[]) => prompts.map((prompt) => ({ prompt }));

  // Work that has ended.
  const ended = { prompt: 'Ended.', budget: { usd: 1 }, webhook_url: `${receiver.url}/queued` };
  await submit('jobs', ended, 'completed', { ...as('team'), 'idempotency-key': 'a job' });
  await submit('jobs', { prompt: 'Stopped.', max_turns: 1 }, 'stopped');
  await pool.delete(await submit('jobs', { prompt: 'Deleted.' }, 'completed', as('team')));
  paths.pop();
  const records = { template: 'Say {{word}}.', jobs: [{ word: 'één', custom_id: 'x' }, { word: 2.5 }] };
  paths.push(`${await submit('batches', records, 'finished', { 'idempotency-key': 'a batch' })}/results?format=csv`);
  const chat = (content: string) => ({ custom_id: 'q', body: { messages: [{ role: 'user', content }] } });
  paths.push(`${await submitToOpenAi(chat('Kept.'))}/content`);
  await pool.delete(await submitToOpenAi(chat('Hidden.')));
  await submitToOpenAi({ custom_id: 'bad', body: {} });
  await pool.post(`${await submit('batches', { jobs: rows('c1', 'c2'), first: 1 }, 'paused')}/cancel`);

  // Work that waits or is paused.
  await submit('jobs', ASKING, 'waiting');
  await submit('jobs', { prompt: 'expert', tools: ['expert'] }, 'waiting');
  await submit('batches', { jobs: rows('a', 'b', 'c'), budget: { usd: 0.011 } }, 'paused');
  const unlike = [
    { prompt: 't2', agent: 'terse', note: 'data' },
    { prompt: 't3', params: { temperature: 0.5 }, tools: [], budget: { usd: 0.5 }, max_turns: 7 },
    { prompt: 't4', instructions: 'Its own.', webhook_url: `${receiver.url}/row` },
  ];
  await submit('batches', { jobs: [...rows('t1'), ...unlike], first: 1 }, 'paused', as('team'));
  await submit('jobs', { prompt: 'Poor.' }, 'paused', as('poor'));
  await submit('batches', { jobs: rows('p1', 'p2') }, 'paused', as('poor'));

  // Work under way when its worker is killed.
  standIn.reset((call) => (call.turn === 1 ? fixtureReply(call) : never));
  await submit('jobs', { prompt: 'In flight.', model: NARROW_MODEL }, 'running', as('team'));
  await standIn.waitForCalls(2);
  const inLine = await submit('jobs', { prompt: 'In a line.', model: NARROW_MODEL }, 'queued');
  await until(async () => (await pool.get(inLine)).body.detail?.includes('its turn'));
  await submit('batches', { jobs: [{ prompt: 'helper', tools: ['helper'] }, ...rows('r2')] }, 'running');
  await standIn.waitForCalls(7);
  await until(() => receiver.requests.length > 0);
  await pool.workers[0].stop('SIGKILL');
  await submit('jobs', { prompt: 'Queued.' }, 'queued');
  await submit('batches', { jobs: rows('q1', 'q2') }, 'running');
  await pool.post(`${await submit('jobs', { prompt: 'No.', webhook_url: `${receiver.url}/noted` }, 'queued')}/cancel`);
  await pool.post('/v1/pool/pause');

  // With the rows and sub-agents.
  for (const { id } of (await pool.get('/v1/jobs?limit=100')).body.data) paths.push(`/v1/jobs/${id}`);
  const work = [...new Set(paths.filter(isWork))];
  const others = [...paths.filter((path) => !isWork(path)), '/openai/v1/files', '/v1/pool'];
  const transcripts = work.flatMap((path) => (path.includes('/jobs/') ? `${path}/messages` : []));
  const views: { path: string; view: unknown; outcome?: object }[] = [];
  for (const path of [...work, ...transcripts, ...others]) views.push({ path, view: (await pool.get(path)).body });
  await pool.api.stop('SIGKILL');
  const head = { written_at: Date.now(), receiver: receiver.url };
  const data = [...(await dumpKeys(pool.redis.client)), ...(await dumpTables(pool.databaseUrl))];

  standIn.reset(fixtureReply);
  receiver.reset();
  writeFileSync(join(pool.cwd, 'stipend.yaml'), stringify(fixtureConfig(standIn.url, 1)));
  for (const [i, outcome] of (await finishWork(await pool.add('up'), work)).entries()) views[i].outcome = outcome;
  await until(() => receiver.requests.length === 3);
  const hooks = receiver.requests.map(({ path }) => path).sort();
  const lines = [head, ...views, ...repeats, { calls: describeCalls(standIn.calls), hooks }, ...data];
  expect(lines.length).toBeLessThan(500);
  const text = lines.map((line) => `${JSON.stringify(line)}\n`).join('');
  // BullMQ keeps stack traces, which name this checkout.
  writeFileSync(fixtureOf(FORMAT_VERSION), text.replaceAll(process.cwd(), ''));
});
