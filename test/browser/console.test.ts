import { readFileSync } from 'node:fs';
import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { flawsOf, launchBrowser, openPage } from '../support/browser.js';
import { gate } from '../support/gate.js';
import { httpClient } from '../support/http.js';
import { callsOnce, never, startEndpoint } from '../support/jobs.js';
import { type Pool, startPool, takesTurns } from '../support/pool.js';
import { until } from '../support/until.js';

const KEYS = { admin: 'admin-key-0123456789', nightly: 'nightly-key-0123456789', poor: 'poor-key-0123456789' };
const PHONE = { viewport: { width: 360, height: 700 }, colorScheme: 'dark' } as const;
const markup = (name: string) => `<img src="/${name}" onerror="alert(1)"><b>${name}</b>`;
const rows = (length: number) =>
  Array.from({ length }, (_, i) => ({ custom_id: `row-${i + 1}`, prompt: `Task ${i + 1}` }));

const tool = await startEndpoint();
let browser: Browser;
let pool: Pool;
let opened: Awaited<ReturnType<typeof openPage>>[] = [];

beforeAll(async () => {
  const config = {
    keys: [
      { name: 'nightly', key: KEYS.nightly },
      { name: 'poor', key: KEYS.poor, budget: { usd: 0.000001, per: 'day' } },
    ],
    models: { 'stand-in:better': { input_usd_per_mtok: 4, output_usd_per_mtok: 20 } },
    defaults: { tools: ['demo_lookup'], max_output_tokens: 100 },
    agents: { expert: {}, clerk: { tools: ['refund'] } },
    tools: {
      ask_expert: { agent: 'expert', description: 'Asks an expert.' },
      ask_clerk: { agent: 'clerk', description: 'Asks a clerk.' },
      search: { http: tool.url, idempotent: true, usd_per_call: 0.0005 },
      refund: { http: tool.url, approval: true },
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

async function open(path: string, options: Parameters<typeof openPage>[2] = {}) {
  const one = await openPage(browser, `${pool.url}/#${path}`, { key: KEYS.admin, ...options });
  one.page.setDefaultTimeout(15_000);
  opened.push(one);
  return one.page;
}

type Scope = Page | Locator;
const button = (scope: Scope, name: string | RegExp) => scope.getByRole('button', { name, exact: true });
const field = (scope: Scope, label: string) =>
  scope.getByLabel(label, { exact: true }).locator('xpath=self::*[not(self::section)]');
const see = (scope: Scope, text: string | RegExp) => scope.getByText(text).filter({ visible: true }).first().waitFor();
const confirm = (page: Page, name: string) => button(page.getByRole('dialog'), name).click();
const hasFocus = (target: Locator) => target.evaluate((element) => element === document.activeElement);
const readBatch = async (id: string) => (await pool.get(`/v1/batches/${id}`)).body;
const runBatch = async (options: object) => (await pool.post('/v1/batches?wait=30', options)).body;
const expectNames = (page: Page, names: string[]) =>
  expect.poll(() => page.locator('tbody .name a').allTextContents(), { timeout: 15_000 }).toEqual(names);

async function pressByKeyboard(page: Page, name: string) {
  await button(page, name).waitFor();
  for (let tabs = 0; !(await hasFocus(button(page, name))); tabs++) {
    expect(tabs, `tabs to reach ${name}`).toBeLessThan(60);
    await page.keyboard.press('Tab');
  }
  await page.keyboard.press('Enter');
}

test('a spreadsheet goes through a sample, a better prompt and the full run, to a download', async () => {
  pool.standIn.reset(({ prompt }) => {
    const isEven = Number(/\d+/.exec(prompt)?.[0]) % 2 === 0;
    return {
      inputTokens: 500,
      outputTokens: 100,
      text: JSON.stringify({ parity: isEven === prompt.startsWith('Think') ? 'even' : 'odd' }),
    };
  });
  const csv = ['Number,Truth', ...Array.from({ length: 120 }, (_, i) => `${i},${i % 2 ? 'odd' : 'even'}`)].join('\n');
  const page = await open('/new');
  await field(page, 'File').setInputFiles({ name: 'numbers.csv', mimeType: 'text/csv', buffer: Buffer.from(csv) });
  await see(page, '2 columns: Number, Truth');
  await field(page, 'Prompt').fill('Guess ');
  await button(page, 'Number').click();
  await field(page, 'Columns').check();
  await field(page, 'Column').fill('parity');
  await field(page, 'Known parity').selectOption('Truth');
  await field(page, 'Customer').fill('Müller & Söhne');
  await field(page, 'Rows to try').fill('10');
  await see(page, /^Guess 0$/);
  expect(await flawsOf(page)).toEqual([]);
  await button(page, 'Try 10 rows').click();

  await see(page, 'The trial of 10 rows has run');
  await see(page, '0 of 10 right');
  await see(page, '$0.24 to $0.24');
  await see(page, 'From 10 ended rows.');
  const id = page.url().split('/').at(-1) as string;
  expect(await readBatch(id)).toMatchObject({
    customer: 'Müller & Söhne',
    sample: 10,
    metadata: { input_file: 'numbers.csv' },
  });
  await button(page, 'Change and try again').click();
  await field(page, 'Prompt').fill('Think about {{Number}}');
  await see(page, 'also hold for the 110 rows');
  await see(page, 'This runs 10 rows, for about $0.02 more');
  await confirm(page, 'Retry');
  await see(page, '10 of 10 right');
  expect(await flawsOf(page)).toEqual([]);

  await button(page, 'Run the other 110 rows').click();
  await field(page, 'Budget for the whole batch').fill('');
  await see(page, 'This would run 110 priced rows with no budget.');
  await page.keyboard.press('Enter');
  expect(await button(page, 'Continue').isDisabled()).toBe(true);
  expect((await readBatch(id)).pause_reason).toBe('trial');
  await field(page, 'Budget for the whole batch').fill('1');
  await see(page, 'This runs 110 rows, for about $0.22 more');
  await confirm(page, 'Continue');
  await see(page, '120 of 120 right');
  expect([(await readBatch(id)).budget, pool.standIn.callCount]).toEqual([{ usd: 1 }, 130]);

  await button(page, 'Retry all').click();
  await see(page, 'This runs 120 rows, for about $0.24 more');
  await page.keyboard.press('Escape');
  await field(page, 'Where').selectOption('Input: Number');
  await field(page, 'Test').selectOption('is under');
  await field(page, 'Value').fill('2');
  await button(page, 'Filter').click();
  await expectNames(page, ['Row 1', 'Row 2']);
  await button(page, 'Download').click();
  for (const label of ['Choose the columns', 'Number', 'parity']) await field(page, label).check();
  const [download] = await Promise.all([page.waitForEvent('download'), confirm(page, 'Download')]);
  expect(readFileSync(await download.path(), 'utf8')).toBe('\ufeffNumber,parity\r\n0,even\r\n1,odd\r\n');
});

test('failed and stopped rows show their inputs and causes, are found by filters that Back undoes, and get what they lacked', async () => {
  const answer = takesTurns(({ prompt }) => (prompt === 'Task 7' ? 3 : 1));
  const isBad = ({ prompt, body }) => /^Task (3|4)$/.test(prompt) && body.model !== 'better';
  pool.standIn.reset((call) => (isBad(call) ? { status: 400, error: { message: 'Bad row' } } : answer(call)));
  const { id } = await runBatch({ defaults: { max_turns: 1 }, jobs: rows(27) });
  const page = await open(`/batches/${id}`);
  await see(page.getByRole('region', { name: 'How rows ended' }), /2 × .*Bad row/);
  await button(page, 'Next').click();
  await expectNames(page, ['row-26', 'row-27']);
  await page.getByRole('link', { name: 'Failed', exact: true }).click();
  await expectNames(page, ['row-3', 'row-4']);
  expect(await page.locator('tbody tr').first().innerText()).toMatch(/Bad row.*Task 3/s);
  await field(page, 'Search').fill('task 4');
  await page.keyboard.press('Enter');
  await expectNames(page, ['row-4']);
  await page.goBack();
  await expectNames(page, ['row-3', 'row-4']);
  expect(await field(page, 'Search').inputValue()).toBe('');

  await button(page, 'Retry these').click();
  await field(page, 'Model').fill('stand-in:better');
  await confirm(page, 'Retry');
  await see(page, 'Retried 2 rows.');
  await button(page, 'Give more turns').click();
  await field(page, 'More turns for each row').fill('2');
  await confirm(page, 'Continue');
  await until(async () => (await readBatch(id)).counts.completed === 27);

  await button(page, 'Delete').click();
  await see(page.getByRole('dialog'), 'Its 27 rows');
  await confirm(page, 'Delete');
  await see(page, 'The batch is deleted.');
  expect((await pool.get(`/v1/batches/${id}`)).status).toBe(404);
});

test('a search that is emptied and typed again takes effect, and offers no retry of the rows that it hides', async () => {
  pool.standIn.reset(takesTurns(1));
  const page = await open(`/batches/${(await runBatch({ jobs: rows(2) })).id}`);
  await field(page, 'Search').focus();
  for (const key of ['Enter', 'Enter', 'Tab']) {
    await page.keyboard.press('ControlOrMeta+A');
    await page.keyboard.press('Backspace');
    await expectNames(page, ['row-1', 'row-2']);
    await page.keyboard.type('task 2');
    await page.keyboard.press(key);
    await expectNames(page, ['row-2']);
    expect(await button(page, /^Retry/).count()).toBe(0);
  }
});

test('a budget that is set just after a sample has ended does not start the rest', async () => {
  const replies = gate();
  pool.standIn.reset(async () => replies.opened.then(() => ({})));
  const batch = (await pool.post('/v1/batches', { jobs: rows(10), first: 2 })).body;
  const page = await open(`/batches/${batch.id}`);
  await page.getByRole('button', { name: 'Set a budget' }).click();
  await page.getByLabel('Budget for the whole batch').fill('5');
  replies.open();
  await pool.get(`/v1/batches/${batch.id}?wait=30`);
  await confirm(page, 'Set budget');
  await see(page, 'The budget is set.');
  expect((await pool.get(`/v1/batches/${batch.id}`)).body).toMatchObject({ pause_reason: 'trial', budget: { usd: 5 } });
});

test('by keyboard, a budget is raised, a batch is kept paused through a pause of the pool, and is cancelled', async () => {
  pool.standIn.reset(takesTurns(1));
  const { id } = await runBatch({ budget: { usd: 0.02 }, jobs: rows(40) });
  const page = await open(`/batches/${id}`);
  const type = (text: string) => page.keyboard.press('ControlOrMeta+A').then(() => page.keyboard.type(text));
  await pressByKeyboard(page, 'Raise the budget');
  await type('0.001');
  await see(page.getByRole('dialog'), 'A budget is a new total');
  await type('0.02');
  await see(page, 'The budget stops them');
  await pressByKeyboard(page, 'Continue');
  await see(page, "The batch is paused. The batch's budget of $0.02 cannot pay");

  pool.standIn.reset(() => never);
  await pressByKeyboard(page, 'Raise the budget');
  await type('2.5');
  await see(page, 'It cannot cost over');
  await page.keyboard.press('Enter');
  await see(page, 'of $2.50');
  await page.goto('/#/');
  await button(page, 'Pause all spending').dblclick({ delay: 100 });
  await see(page.getByRole('alert').first(), 'All spending is paused');
  await page.goBack();
  await pressByKeyboard(page, 'Keep paused');
  await see(page, 'Paused on request');
  await button(page, 'Continue the pool').click();
  await confirm(page, 'Continue the pool');
  await see(page, 'The pool is running again');
  expect((await readBatch(id)).pause_reason).toBe('request');

  await pressByKeyboard(page, 'Cancel batch');
  await see(page.getByRole('dialog'), /This ends \d+ open rows/);
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await see(page, 'The batch is cancelled');
});

test("a shared budget is named with its turn, and a customer's is raised on the spot and charted", async () => {
  pool.standIn.reset(takesTurns(1));
  const poor = (await httpClient(pool.url, KEYS.poor).post('/v1/batches?wait=30', { jobs: rows(2) })).body;
  const page = await open(`/batches/${poor.id}`);
  await see(page, 'Paused by the budget of the key poor');
  await see(page, /That budget starts afresh on .*stipend\.yaml/);
  expect(await button(page, /budget/).count()).toBe(0);

  await pool.put('/v1/customers/a%2Fb', { budget: { usd: 0.000001 } });
  const { id } = await runBatch({ customer: 'a/b', budget: { tokens: 100_000 }, jobs: rows(3) });
  await page.goto(`/#/batches/${id}`);
  await button(page, "Change the customer's budget").click();
  await field(page, 'Budget').fill('5');
  await confirm(page, 'Set budget');
  await see(page, '1,800 of 100,000 tokens');

  await page.goto('/#/spend?by=customer');
  await see(page.getByRole('region', { name: 'Customers, as a table' }), '$0.006 of $5.00');
  await page.getByRole('link', { name: 'a/b' }).click();
  await page.getByRole('img', { name: /\$0\.006\s+stand-in:priced: \$0\.006$/ }).waitFor();
  expect(await flawsOf(page)).toEqual([]);
  const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Export totals').click()]);
  expect(readFileSync(await download.path(), 'utf8')).toContain('stand-in:priced,3,1500,0,300,0.006');
});

test("a sub-agent's calls are in the inbox once, and each decision is in the transcript", async () => {
  tool.reset();
  const refunds = callsOnce({ name: 'refund', arguments: { order: 1 } }, { name: 'refund', arguments: { order: 2 } });
  pool.standIn.reset((call) =>
    (call.prompt === 'Child' ? refunds : callsOnce({ name: 'ask_clerk', arguments: { task: 'Child' } }))(call),
  );
  const { id } = (await pool.post('/v1/jobs?wait=30', { prompt: 'Parent', tools: ['ask_clerk'] })).body;
  const page = await open('/approvals', PHONE);
  await page.getByRole('link', { name: 'Approvals 1' }).waitFor();
  const call = (order: number) => page.locator('.pending').filter({ hasText: `"order": ${order}` });
  await field(call(2), 'Reason (optional)').fill('Sent twice');
  expect([await page.getByRole('article').count(), await flawsOf(page)]).toEqual([1, []]);
  await button(call(2), 'Deny').click();
  await call(2).waitFor({ state: 'detached' });
  await button(call(1), 'Approve').click();
  await see(page, 'Nothing waits for approval');

  await page.goto(`/#/jobs/${id}`);
  await page.getByRole('link', { name: 'Sub-agent ask_clerk' }).click();
  await see(page, /refund was denied by \S+.*Sent twice/);
  await see(page, 'refund was approved by');
  await until(() => tool.requests.length > 0);
  expect(tool.requests.map(({ body }) => body)).toEqual(['{"order":1}']);
});

test('steps add up to the spend through a lost call, a fee and a sub-agent, and turns count anew when it is continued', async () => {
  tool.reset(() => `${'x'.repeat(5000)} the end`);
  const calls = [{ name: 'search' }, { name: 'ask_expert', arguments: { task: 'Child' } }];
  pool.standIn.reset((call) => {
    if (pool.standIn.callCount === 1) return { cut: 'midway' };
    return takesTurns(1, call.prompt === 'Parent' && call.turn === 1 ? { toolCalls: calls } : {})(call);
  });
  const job = { prompt: 'Parent', tools: ['search', 'ask_expert'], max_turns: 1, budget: { usd: 1 } };
  const { id } = (await pool.post('/v1/jobs?wait=30', job)).body;
  const page = await open(`/jobs/${id}`);
  await button(page, 'Continue').click();
  await confirm(page, 'Continue');
  await page.getByRole('heading', { name: 'Completed' }).waitFor();

  const steps = await page.locator('.transcript h3').allTextContents();
  expect(steps.filter((title) => !/search|ask_expert/.test(title))).toEqual([
    'Prompt',
    'Unconfirmed call',
    'Turn 1',
    'Ended',
    'Continued',
    'Turn 1',
    'Completed',
  ]);
  const costs = (await page.locator('.transcript .cost').allTextContents()).map((text) => Number(text.slice(1)));
  const { spent } = (await pool.get(`/v1/jobs/${id}`)).body;
  expect(costs.toSorted()).toEqual([spent.unconfirmed_usd, 0.002, 0.0005, 0.002, 0.002].toSorted());
  expect(costs.reduce((sum, cost) => sum + cost)).toBeCloseTo(spent.usd, 9);
  expect(await page.locator('.total').innerText()).toBe(`Spent\n$${spent.usd}`);
  await page.locator('.tool summary').first().click();
  await button(page, 'Show all 5,008 characters').click();
  await see(page, /x the end$/);
});

test('the pages of a long transcript have each turn once, and the call that a cancel left to end', async () => {
  pool.standIn.reset((call) =>
    takesTurns(1000, { outputTokens: 1 + (call.turn % 2), delayMs: call.turn === 80 ? 300 : 0 })(call),
  );
  const { id } = (await pool.post('/v1/jobs', { prompt: 'Long', max_turns: 100 })).body;
  await pool.standIn.waitForCalls(80);
  await pool.post(`/v1/jobs/${id}/cancel`);
  await until(async () => (await pool.get(`/v1/jobs/${id}`)).body.held.tokens === 0);
  const read = async (page: number) => (await pool.get(`/console/jobs/${id}/transcript?page=${page}`)).body;
  const { pages } = await read(1);
  const steps = (await Promise.all(Array.from({ length: pages }, (_, i) => read(i + 1)))).flatMap((page) => page.steps);
  const paid = steps.filter((step) => step.cost_usd);
  expect(pages).toBeGreaterThan(1);
  expect(paid.map(({ title }) => title).slice(0, 79)).toEqual(Array.from({ length: 79 }, (_, i) => `Turn ${i + 1}`));
  expect(paid.at(-1).title).toBe('Unused call');
  expect(paid.reduce((sum, step) => sum + step.cost_usd, 0)).toBeCloseTo(pool.standIn.billUsd, 9);
});

test('text stays text, keeps its digits and its direction, and fits a phone', async () => {
  const [arabic, number] = ['مرحبا بالعالم!', '7312045598811234561'];
  pool.standIn.reset(() => ({ text: `{"id": ${number}, "said": ${JSON.stringify(markup('reply'))}}` }));
  const jobs = [
    { custom_id: markup('custom_id'), [markup('column')]: markup('cell') + 'W'.repeat(300), greeting: arabic },
  ];
  await runBatch({
    metadata: { name: markup('name') },
    template: '{{greeting}}',
    defaults: { output_schema: {} },
    jobs,
  });
  const page = await open('/batches', PHONE);
  await field(page, 'Search').fill('<b>name');
  await page.keyboard.press('Enter');
  await expectNames(page, [markup('name')]);
  for (const name of ['name', 'custom_id']) {
    await page.getByRole('link', { name: markup(name) }).click();
    await page.getByRole('heading', { name: markup(name) }).waitFor();
    for (const text of [markup('cell'), '<b>reply</b>', number, arabic]) await see(page, text);
    const directions = await page
      .getByText(arabic)
      .evaluateAll((all) => all.map((each) => getComputedStyle(each).direction));
    expect([await page.locator('main img, main b').count(), new Set(directions)]).toEqual([0, new Set(['rtl'])]);
    expect(await flawsOf(page)).toEqual([]);
  }
});

test('a key signs in where it was going, sees only its own, gets a refusal as a page, and signs out', async () => {
  pool.standIn.reset(takesTurns(1));
  const nightly = httpClient(pool.url, KEYS.nightly);
  await nightly.post('/v1/jobs', { custom_id: 'mine', prompt: 'Hello' });
  const theirs = (await pool.post('/v1/jobs', { custom_id: 'theirs', prompt: 'Secret' })).body;
  const page = await open('/jobs', { key: undefined });
  await field(page, 'Key').fill('wrong');
  await page.keyboard.press('Enter');
  await see(page, 'That is not a key of this server.');
  await field(page, 'Key').fill(KEYS.nightly);
  await page.keyboard.press('Enter');
  await expectNames(page, ['mine']);
  await page.getByRole('link', { name: 'Overview' }).click();
  await see(page, 'stand-in provider');
  expect(await page.locator('body').innerText()).not.toMatch(/Pause all|Queues|poor/);
  expect((await nightly.get(`/console/prompts?id=${theirs.id}`)).body).toEqual({ prompts: {} });
  expect((await nightly.get('/console/status')).body.keys.map(({ name }) => name)).toEqual(['nightly']);

  const [{ name, value, httpOnly }] = await page.context().cookies();
  const withCookie = async (session: string, more = {}) =>
    (await httpClient(pool.url).post('/v1/jobs', { prompt: 'Hi' }, { cookie: `${name}=${session}`, ...more })).status;
  expect([httpOnly, value.includes(KEYS.nightly)]).toEqual([true, false]);
  expect([
    await withCookie(value),
    await withCookie(`9${value}`),
    await withCookie(value, { origin: 'https://other.example' }),
  ]).toEqual([202, 401, 403]);

  const refused = await page.goto('/admin/queues');
  await see(page, 'This needs an admin key');
  expect([refused?.status(), await page.getByRole('heading').innerText()]).toEqual([403, 'Not allowed']);
  expect(refused?.headers()['content-security-policy']).toMatch(
    /^default-src 'none'(?!.*unsafe).*require-trusted-types-for/,
  );
  await page.goto('/v1/jobs/%3Cb%3Ebold');
  await see(page, 'There is no job "<b>bold".');
  await page.getByRole('link', { name: 'Go to the console' }).click();
  await button(page, 'Sign out').click();
  await page.getByRole('heading', { name: 'Sign in' }).waitFor();
  expect(await page.context().cookies()).toEqual([]);
});

test("a provider's long wait can be ended, and unconfirmed spend written off", async () => {
  const replies = [
    { noUsage: true },
    { status: 429, headers: { 'retry-after': '86400' }, error: { message: markup('slow') } },
  ];
  pool.standIn.reset(() => replies[pool.standIn.callCount - 1] ?? {});
  const { id } = (await pool.post('/v1/batches', { jobs: rows(2), budget: { usd: 1 } })).body;
  const page = await open('/');
  await see(page, 'The provider stand-in is limiting calls.');
  await see(page, markup('slow'));
  await see(page.getByRole('region', { name: 'Standing still' }), 'Waiting for provider stand-in');
  expect(await flawsOf(page)).toEqual([]);
  await button(page, 'Try now').click();
  await until(async () => (await readBatch(id)).status === 'finished');
  await page.goto(`/#/batches/${id}`);
  await button(page, 'Write off').click();
  await see(page.getByRole('dialog'), `$${(await readBatch(id)).spent.unconfirmed_usd} was charged for 1 call`);
  await confirm(page, 'Write off');
  await see(page, '$0.00 is still unconfirmed');
});

test('a hidden tab asks nothing, and a page outlives its server', async () => {
  const page = await open('/');
  await page.clock.install();
  await page.reload();
  await see(page, 'Jobs running');
  const setHidden = (value: boolean) =>
    page.evaluate((value) => {
      Object.defineProperty(document, 'hidden', { value, configurable: true });
      const { fetch: real } = window;
      window.asked = 0;
      window.fetch = (...given) => window.asked++ >= 0 && real(...given);
      document.dispatchEvent(new Event('visibilitychange'));
    }, value);
  await page.locator('.loading').waitFor({ state: 'detached' });
  await setHidden(true);
  await page.clock.runFor(60_000);
  expect(await page.evaluate(() => window.asked)).toBe(0);

  await pool.api.stop('SIGKILL');
  await setHidden(false);
  await see(page.getByRole('alert').first(), 'Stipend cannot be reached');
  await button(page, 'Pause all spending').click();
  await see(page, 'It is not known whether this was done.');
  await pool.add('api', { PORT: String(pool.api.port) });
  await page.clock.runFor(20_000);
  await page.getByText('keeps trying').waitFor({ state: 'detached' });
});
