import { execFileSync } from 'node:child_process';
import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { launchBrowser, openPage } from '../support/browser.js';
import { httpClient } from '../support/http.js';
import { callsOnce, startEndpoint } from '../support/jobs.js';
import { type Pool, startPool, takesTurns } from '../support/pool.js';
import { cleanEnv, startStipend } from '../support/stipend.js';
import { until } from '../support/until.js';

const KEYS = { admin: 'admin-key-0123456789abcdef', nightly: 'nightly-key-0123456789abcdef' };
const ASK = { type: 'function', function: { name: 'ask' } };
const markup = (name: string) => `<img src="/${name}" onerror="alert(1)"><b>${name}</b>`;
const rows = (length: number) => Array.from({ length }, (_, i) => ({ custom_id: `row-${i + 1}`, prompt: `${i + 1}` }));

const tool = await startEndpoint();
let browser: Browser;
let pool: Pool;
let opened: Awaited<ReturnType<typeof openPage>>[] = [];

beforeAll(async () => {
  const config = {
    keys: [{ name: 'nightly', key: KEYS.nightly, budget: { usd: 20, per: 'day' } }],
    defaults: { tools: ['demo_lookup'], max_output_tokens: 100 },
    agents: { expert: {} },
    tools: {
      ask_expert: { agent: 'expert', description: 'Asks an expert.' },
      search: { http: tool.url, idempotent: true },
    },
  };
  [browser, pool] = await Promise.all([launchBrowser(), startPool({ config, env: { STIPEND_API_KEY: KEYS.admin } })]);
});
afterAll(() => Promise.all([browser.close(), pool.stop(), tool.close()]));
afterEach(async () => {
  const problems = opened.flatMap((each) => each.problems);
  await Promise.all(opened.map(({ page }) => page.context().close()));
  opened = [];
  expect(problems).toEqual([]);
});

async function open(hash: string, options: Parameters<typeof openPage>[2] = {}, url = pool.url) {
  const one = await openPage(browser, `${url}/#${hash}`, { key: KEYS.admin, ...options });
  opened.push(one);
  return one.page;
}

const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
const see = (page: Page | Locator, text: string | RegExp) =>
  page.getByText(text).filter({ visible: true }).first().waitFor();
const hasFocus = (target: Locator) => target.evaluate((element) => element === document.activeElement);
const readBatch = async (id: string) => (await pool.get(`/v1/batches/${id}`)).body;

async function pressByKeyboard(page: Page, name: string) {
  for (let tabs = 0; !(await hasFocus(button(page, name))); tabs++) {
    expect(tabs, `tabs to reach ${name}`).toBeLessThan(60);
    await page.keyboard.press('Tab');
  }
  await page.keyboard.press('Enter');
}

test('a long number is shown with every digit', async () => {
  pool.standIn.reset(() => ({ text: '{"id": 7312045598811234561}' }));
  const batch = (await pool.post('/v1/batches?wait=30', { jobs: [{ prompt: 'Hi', output_schema: {} }] })).body;
  await see(await open(`/batches/${batch.id}`), '{"id":7312045598811234561}');
});

test('a batch from a file goes by the name of that file', async () => {
  const metadata = { input_file: '/data/night shift.csv' };
  const jobs = [{ model: 'demo:agent', prompt: 'Hello' }];
  const batch = (await pool.post('/v1/batches?wait=30', { metadata, jobs })).body;
  const link = (await open('/')).getByRole('link', { name: 'night shift.csv', exact: true });
  expect(await link.getAttribute('href')).toBe(`#/batches/${batch.id}`);
});

test('markup stays text in every view, and nothing overflows a phone', async () => {
  pool.standIn.reset(({ turn }) =>
    turn === 1 ? { toolCalls: [{ name: 'ask', arguments: { what: markup('argument') } }] } : { text: markup('reply') },
  );
  const job = { custom_id: markup('custom_id'), prompt: markup('prompt') + 'W'.repeat(300), tools: [ASK] };
  const batch = (await pool.post('/v1/batches', { metadata: { name: markup('name') }, jobs: [job] })).body;
  const page = await open('/', { viewport: { width: 360, height: 700 } });
  async function expectPlain() {
    expect(await page.locator('main img, main b').count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  }
  for (const name of ['name', 'custom_id']) {
    const link = page.getByRole('link', { name: markup(name) }).last();
    await link.waitFor();
    await expectPlain();
    await link.click();
  }
  await see(page.getByRole('region', { name: 'Pending calls' }), '<b>argument</b>');
  const [{ id, pending_tool_calls: calls }] = (await pool.get(`/v1/jobs?batch_id=${batch.id}`)).body.data;
  await pool.post(`/v1/jobs/${id}/tool_results`, {
    results: [{ tool_call_id: calls[0].id, content: markup('result') }],
  });
  for (const name of ['custom_id', 'prompt', 'result', 'reply']) await see(page, markup(name));
  await expectPlain();
});

test('a transcript grows live with each cost, and keeps focus, selection and what is unfolded', async () => {
  pool.standIn.reset(takesTurns(3));
  const { id } = (await pool.post('/v1/jobs?wait=30', { prompt: 'First question', max_turns: 1 })).body;
  const page = await open(`/jobs/${id}`);
  await page.locator('summary').press('Enter');
  await page.getByText('First question').evaluate((prompt) => getSelection().selectAllChildren(prompt));
  await pool.post(`/v1/jobs/${id}/continue`, { prompt: 'Second question' });
  await see(page, 'Answer to First question');

  expect(await page.locator('.speaker span').filter({ hasText: '$' }).allTextContents()).toEqual(
    Array(3).fill('$0.002'),
  );
  expect(await page.locator('.speaker small').allTextContents()).toEqual(Array(3).fill('500 in, 100 out'));
  await see(page, 'Second question');
  expect(await hasFocus(page.locator('details[open] summary'))).toBe(true);
  expect(await page.evaluate(() => String(getSelection()))).toBe('First question');
});

test('a parent and its sub-agent link to each other, and a job can be cancelled', async () => {
  pool.standIn.reset(({ prompt }) =>
    prompt === 'Parent' ? { toolCalls: [{ name: 'ask_expert', arguments: { task: 'Child' } }] } : new Promise(() => {}),
  );
  const { id } = (await pool.post('/v1/jobs', { prompt: 'Parent', tools: ['ask_expert'] })).body;
  await pool.standIn.waitForCalls(2);
  const page = await open(`/jobs/${id}`);
  await page.getByRole('link', { name: 'sub-agent' }).click();
  await page.getByRole('link', { name: 'Parent job' }).click();
  await page.getByRole('heading', { name: id }).waitFor();
  await button(page, 'Cancel job').click();
  await page.getByRole('dialog').getByRole('button', { name: 'Cancel job' }).click();
  await see(page, /^cancelled$/);
  expect((await pool.get('/console/single-jobs')).body.data[0]).toMatchObject({ id, status: 'cancelled' });
});

test('a batch is topped up, paused and cancelled by keyboard', async () => {
  pool.standIn.reset(takesTurns(1));
  const { id } = (await pool.post('/v1/batches?wait=30', { budget: { usd: 0.02, tokens: 1e6 }, jobs: rows(40) })).body;
  pool.standIn.reset(() => new Promise(() => {}));
  const page = await open(`/batches/${id}`);
  await pressByKeyboard(page, 'Top up');
  await page.keyboard.type('0.001');
  await page.keyboard.press('Enter');
  const refusal = await pool.post(`/v1/batches/${id}/continue`, { budget: { usd: 0.001, tokens: 1e6 } });
  await see(page.getByRole('dialog'), refusal.body.error.message);

  await page.keyboard.press('ControlOrMeta+A');
  await page.keyboard.type('2.');
  await page.waitForResponse(`**/v1/batches/${id}?*`);
  await page.keyboard.type('5');
  await page.keyboard.press('Enter');
  await see(page, 'of $2.50');
  expect((await readBatch(id)).budget).toEqual({ usd: 2.5, tokens: 1e6 });

  await pressByKeyboard(page, 'Pause');
  expect(await hasFocus(button(page, 'Continue'))).toBe(true);
  await pressByKeyboard(page, 'Cancel batch');
  await page.keyboard.press('Enter');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  expect((await readBatch(id)).status).toBe('paused');
  await pressByKeyboard(page, 'Cancel batch');
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await until(() => hasFocus(page.getByRole('heading', { level: 1 })));
  expect((await readBatch(id)).status).toBe('cancelled');
});

test("a batch's jobs are charted, paged, filtered, downloaded and retried", async () => {
  const answer = takesTurns(({ prompt }) => (prompt === '7' ? 5 : 1));
  pool.standIn.reset((call) => (call.prompt === '3' ? { status: 400, error: { message: 'Bad row' } } : answer(call)));
  const { id } = (await pool.post('/v1/batches?wait=30', { defaults: { max_turns: 3 }, jobs: rows(30) })).body;
  const page = await open(`/batches/${id}`);
  await see(page, 'Median $0.002, 95th percentile $0.002, dearest $0.006. From 30 ended jobs.');
  expect(await page.locator('.reasons li').allTextContents()).toEqual(['end_turn2893%', 'limit_turns13%', 'error13%']);
  const names = () => page.locator('tbody a').allTextContents();

  await button(page, 'Next').click();
  await see(page, 'Page 2');
  expect(await names()).toEqual(['row-26', 'row-27', 'row-28', 'row-29', 'row-30']);
  await page.getByLabel('Filter jobs').selectOption('stop_reason=limit_turns');
  await see(page, 'row-7');
  expect(await names()).toEqual(['row-7']);

  const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Download CSV').click()]);
  expect(download.suggestedFilename()).toBe(`${id}.csv`);
  pool.standIn.reset(answer);
  await button(page, 'Retry 1 failed').click();
  await until(async () => (await readBatch(id)).counts.completed === 29);
});

test('the spread of a large batch comes from an even sample, and says so', async () => {
  pool.standIn.reset(({ prompt }) => ({ inputTokens: 500, outputTokens: Number(prompt) > 1000 ? 100 : 50 }));
  const { id } = (await pool.post('/v1/batches?wait=50', { jobs: rows(1250) })).body;
  await see(
    await open(`/batches/${id}`),
    'Median $0.0015, 95th percentile $0.002, dearest sampled $0.002. From an even sample of 1,000 ended jobs.',
  );
});

test('a spike is traced to its batch and key, stopped with one button, and kept paused', async () => {
  pool.standIn.reset(takesTurns(1000, { delayMs: 50 }));
  const nightly = httpClient(pool.url, KEYS.nightly);
  const runaway = { metadata: { name: 'Runaway' }, defaults: { max_turns: 1000 }, jobs: rows(1) };
  const { id } = (await nightly.post('/v1/batches', runaway)).body;
  const page = await open('/');
  await see(page, 'Fastest: Runaway, key nightly');
  await button(page, 'Pause all spending').dblclick({ delay: 150 });
  await see(page.getByRole('alert'), 'The pool is paused');
  await page.getByRole('table').getByRole('link', { name: 'Runaway' }).click();
  await button(page, 'Keep paused').click();
  await see(page, 'paused on request');
  await button(page, 'Continue the pool').click();
  await button(page, 'Pause all spending').waitFor();
  expect((await readBatch(id)).status).toBe('paused');
});

test('a user key sees only its own work and no pool controls, and no key sees nothing', async () => {
  pool.standIn.reset(takesTurns(1));
  const nightly = httpClient(pool.url, KEYS.nightly);
  for (let i = 1; i <= 11; i++) await nightly.post('/v1/jobs', { custom_id: `mine-${i}`, prompt: 'Hello' });
  const job = (await pool.post('/v1/jobs', { custom_id: 'theirs', prompt: 'Hello' })).body;
  const batch = (await pool.post('/v1/batches', { metadata: { name: 'theirs' }, first: 1, jobs: rows(2) })).body;
  const page = await open('/', { key: KEYS.nightly });
  await see(page, 'mine-11');
  expect(await page.locator('body').innerText()).not.toMatch(/theirs|Pause all|Queues/);
  await button(page, 'Next').click();
  await see(page, /^mine-1$/);
  await page.goto(`/#/batches/${batch.id}`);
  await see(page, 'There is no batch');
  for (const path of [`/console/batches/${batch.id}/costs`, `/console/jobs/${job.id}/steps`])
    expect((await nightly.get(path)).status).toBe(404);

  const { status, headers } = await httpClient(pool.url).get('/');
  expect([status, headers.get('www-authenticate')]).toEqual([401, expect.stringMatching(/^Basic/)]);
  const policy = (await nightly.get('/')).headers.get('content-security-policy');
  expect(policy).toMatch(/default-src 'none'.*frame-ancestors 'none'.*require-trusted-types-for/);
  expect(policy).not.toContain('unsafe');
});

test('updates rest while the tab is hidden', async () => {
  const page = await open('/');
  await page.clock.install();
  await page.reload();
  await see(page, 'Jobs running');
  const requestsAfterAMinute = async (hidden: boolean) => {
    await page.evaluate((value) => {
      Object.defineProperty(document, 'hidden', { value, configurable: true });
      window.polls = 0;
      window.realFetch ??= fetch;
      window.fetch = (url, options) => {
        if (url.pathname === '/v1/pool') window.polls++;
        return window.realFetch(url, options);
      };
      document.dispatchEvent(new Event('visibilitychange'));
    }, hidden);
    await page.clock.runFor(60_000);
    return page.evaluate(() => window.polls);
  };
  expect(await requestsAfterAMinute(true)).toBe(0);
  expect(await requestsAfterAMinute(false)).toBeGreaterThan(0);
});

test('an empty pool gives a command that works, and says when it has no worker or no API', async ({
  onTestFinished,
}) => {
  const bare = await startStipend({ workers: 0 });
  onTestFinished(bare.stop);
  const page = await open('/', {}, bare.url);
  await see(page.getByRole('alert'), 'No worker is running');
  execFileSync('sh', ['-c', await page.locator('pre').innerText()], { env: cleanEnv(), stdio: 'pipe' });
  await bare.api.stop('SIGKILL');
  await see(page.getByRole('alert'), 'Stipend cannot be reached');
  await bare.add('api', { PORT: String(bare.api.port) });
  await see(page, '0 of 2');
  expect(await page.getByRole('alert').innerText()).not.toContain('cannot be reached');
});

test("a provider's long wait and unconfirmed spend are shown, and the wait can be ended", async () => {
  const replies = [
    { noUsage: true },
    { status: 429, headers: { 'retry-after': '86400' }, error: { message: markup('slow') } },
  ];
  pool.standIn.reset(() => replies[pool.standIn.callCount - 1] ?? {});
  const { id } = (await pool.post('/v1/batches', { jobs: rows(2), budget: { usd: 1 } })).body;
  const page = await open('/');
  await see(page, 'The provider stand-in is limiting calls.');
  await see(page, markup('slow'));
  await see(page.getByRole('region', { name: 'Batches' }), /of \$1\.00, \$[\d.]+\sunconfirmed/);
  await page.goto(`/#/batches/${id}`);
  await see(page, /unconfirmed \(1 call brought no usage\)/);
  await button(page, 'Try now').click();
  await until(async () => (await readBatch(id)).status === 'finished');
});

test("a transcript shows a tool's failure that the model was not told of", async () => {
  tool.reset(() => (tool.requests.length === 1 ? 500 : 'found'));
  pool.standIn.reset(callsOnce({ name: 'search' }));
  const batch = (await pool.post('/v1/batches?wait=30', { jobs: rows(1), defaults: { tools: ['search'] } })).body;
  const [row] = (await pool.get(`/v1/jobs?batch_id=${batch.id}`)).body.data;
  const page = await open(`/jobs/${row.id}`);
  await page.getByText('1 failed attempt').click();
  await see(page, 'The tool answered HTTP 500');
});
