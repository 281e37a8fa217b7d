import type { Browser } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { launchBrowser, openPage } from '../support/browser.js';
import { gate } from '../support/gate.js';
import { httpClient } from '../support/http.js';
import { MODEL, type Pool, startPool, takesTurns } from '../support/pool.js';
import { until } from '../support/until.js';

const KEY = 'admin-key';
const PROMPT = '<img src=x onerror=alert(1)><b id=planted>Hello</b>';
const REPLY = '</script><script>alert(2)</script><i id=planted>Bye</i>';

let pool: Pool;
let browser: Browser;

beforeAll(async () => {
  [pool, browser] = await Promise.all([
    startPool({
      env: { STIPEND_API_KEY: KEY, STIPEND_CONCURRENCY: '1' },
      config: {
        defaults: { tools: ['demo_lookup'] },
        keys: [
          { name: 'team', key: 'user-key' },
          { name: 'prometheus', key: 'metrics-key', role: 'metrics' },
        ],
      },
    }),
    launchBrowser(),
  ]);
});
afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
afterAll(() => Promise.all([browser?.close(), pool?.stop()]));

const open = (path: string, width = 1280) =>
  openPage(browser, `${pool.url}/admin/queues${path}`, { key: KEY, viewport: { width, height: 900 } });

async function listed(queue: string, status: string) {
  const { body } = await pool.get(`/admin/queues/api/queues?activeQueue=${queue}&status=${status}`);
  return body.queues.find(({ name }) => name === queue).jobs;
}

test('an entry shows its job as text, whole on a phone too, and links to the console', async () => {
  pool.standIn.reset((call) => takesTurns(2, call.turn === 2 ? { text: REPLY } : {})(call));
  const { id } = (await pool.post('/v1/jobs?wait=30', { prompt: PROMPT })).body;
  const { page, problems } = await open('/queue/jobs', 390);

  const heading = page.getByRole('heading', {
    name: `end_turn · 2 turns · 1,200 tokens · $0.004 · ${MODEL} · ${PROMPT}`,
  });
  expect(await heading.evaluate((element) => element.scrollWidth - element.clientWidth)).toBe(0);
  await page.getByText(REPLY).waitFor();
  expect(await page.locator('#planted').count()).toBe(0);
  expect(await page.getByRole('link', { name: 'Console' }).getAttribute('href')).toBe(`/#/jobs/${id}`);
  expect(problems).toEqual([]);
});

test('an active entry shows its job so far, and the entry of a deleted job shows nothing of it', async () => {
  const late = gate();
  pool.standIn.reset((call) => (call.turn === 1 ? takesTurns(2)(call) : late.opened.then(() => ({}))));
  const active = (await pool.post('/v1/jobs', { prompt: 'Take the only slot.' })).body;
  await pool.standIn.waitForCalls(2);
  expect(await listed('jobs', 'active')).toMatchObject([
    { name: `running · 1 turn · 600 tokens · $0.002 · ${MODEL} · Take the only slot.` },
  ]);

  const { id } = (await pool.post('/v1/jobs', { prompt: 'A private matter' })).body;
  expect((await until(async () => (await listed('jobs', 'waiting'))[0])).name).toContain('private');
  await pool.post(`/v1/jobs/${id}/cancel`);
  await pool.delete(`/v1/jobs/${id}`);
  expect((await listed('jobs', 'waiting')).map(({ name, data }) => [name, data])).toEqual([['Deleted', {}]]);
  late.open();
  await pool.get(`/v1/jobs/${active.id}?wait=30`);
});

test('an open batch shows its progress, with the rows that BullMQ has not seen', async () => {
  pool.standIn.reset(takesTurns(1));
  const jobs = Array.from({ length: 20 }, (_, i) => ({ prompt: `Row ${i}` }));
  const { id } = (await pool.post('/v1/batches', { jobs, first: 5, budget: { usd: 5 } })).body;
  await pool.get(`/v1/batches/${id}?wait=30`);
  expect(await listed('batches', 'paused')).toMatchObject([{ id, progress: 25, data: { paused: 15, completed: 5 } }]);

  const { page, problems } = await open(`/queue/batches/${id}`);
  await page.getByRole('heading', { name: 'paused · 5 of 20 jobs ended · $0.01 of $5.00' }).waitFor();
  expect(await page.getByRole('link', { name: 'Console' }).getAttribute('href')).toBe(`/#/batches/${id}`);
  expect(problems).toEqual([]);
});

test('only an admin may look, and nobody may change anything', async () => {
  for (const path of ['', '/api/queues', '/static/images/logo.svg']) {
    const replies = [undefined, 'user-key', 'metrics-key', KEY].map((key) =>
      httpClient(pool.url, key).get(`/admin/queues${path}`),
    );
    expect((await Promise.all(replies)).map(({ status }) => status)).toEqual([401, 403, 403, 200]);
  }
  for (const path of ['pause', 'jobs/pause', 'jobs/obliterate']) {
    expect((await pool.request('PUT', `/admin/queues/api/queues/${path}`)).status).toBe(403);
  }
  const { queues } = (await pool.get('/admin/queues/api/queues')).body;
  expect(queues.map(({ name, isPaused }) => [name, isPaused])).toEqual([
    ['jobs', false],
    ['batches', false],
  ]);
});
