import { cursor, nextOf, pager } from './address.js';
import { get, ROOT } from './api.js';
import { h } from './dom.js';
import { amount, count, plural, usd } from './format.js';
import {
  batchLink,
  budgetBar,
  endedCount,
  figures,
  jobTable,
  ofBudget,
  progressBar,
  quiet,
  section,
  spendCell,
  status,
  table,
  unconfirmedPart,
  when,
} from './parts.js';
import { measureRate, rateFigure, rateText } from './rates.js';

const PAGE = 15;

export function overview() {
  return async ({ query, viewer, pool }) => {
    const after = cursor(query, 'batches');
    const [open, page, singles] = await Promise.all([
      get('console/open-batches'),
      get('v1/batches', { limit: PAGE, after }),
      get('console/single-jobs', { after: cursor(query, 'jobs') }),
    ]);
    const rated = (batch) => ({ ...batch, rate: measureRate(batch.id, batch) });
    const openBatches = open.data.map(rated);
    // Open batches lead the first page however old they are: one of them is where the money is going.
    const others = page.data.filter((batch) => !openBatches.some(({ id }) => id === batch.id)).map(rated);
    const batches = after ? page.data.map(rated) : [...openBatches, ...others];
    const showKey = viewer.is_admin && viewer.key !== null;
    const hasBatches = batches.length > 0 || query.has('batches');
    const hasSingles = singles.data.length > 0 || singles.next !== null || query.has('jobs');
    return {
      title: 'Overview',
      content: [
        h('h1', { tabindex: -1, class: pool ? 'unseen' : 'alone' }, pool ? 'Overview' : `Work of ${viewer.key}`),
        pool && poolFigures(pool, openBatches),
        !hasBatches && !hasSingles && firstSteps(viewer),
        hasBatches && section('Batches', {}, batchTable(batches, showKey), pager(query, 'batches', nextOf(page))),
        pool?.keys.length > 0 && section('Keys', {}, keyTable(pool)),
        hasSingles &&
          section(
            'Single jobs',
            {},
            singles.data.length > 0
              ? jobTable(singles.data, { showKey, showTime: true })
              : h('p', { class: 'empty' }, 'None among this stretch of work.'),
            pager(query, 'jobs', singles.next),
          ),
      ],
    };
  };
}

function poolFigures(pool, openBatches) {
  const [fastest] = openBatches.filter((batch) => batch.rate > 0).sort((a, b) => b.rate - a.rate);
  const { running, ...others } = pool.counts;
  const backlog = Object.entries(others).flatMap(([name, jobs]) => (jobs > 0 ? `${count(jobs)}\u00a0${name}` : []));
  return figures(
    [
      pool.budget?.per === 'day' ? 'Spent today (UTC)' : 'Spent this month',
      amount(pool.spent),
      ofBudget(pool),
      unconfirmedPart(pool),
      pool.held.usd > 0 && `, ${usd(pool.held.usd)}\u00a0held`,
      budgetBar(pool),
    ],
    rateFigure(
      measureRate('pool', pool),
      fastest && ['Fastest: ', batchLink(fastest), fastest.key && `, key ${fastest.key}`],
    ),
    ['Jobs running', count(running), backlog.join(', ') || 'none queued'],
    [
      'Pool',
      pool.status === 'paused' ? 'Paused' : 'Running',
      pool.workers ? plural(pool.workers, 'worker') : 'no worker',
    ],
  );
}

function batchTable(batches, showKey) {
  const progress = (batch) => [count(endedCount(batch)), ' ', quiet(`of ${count(batch.total)}`), progressBar(batch)];
  const note = (batch) => (!batch.finished_at && batch.detail) || when(batch.created_at);
  return table(
    [
      ['Batch', 'name', (batch) => [batchLink(batch), h('small', {}, note(batch))]],
      showKey && ['Key', 'short', (batch) => batch.key ?? '–'],
      ['Status', 'short', (batch) => status(batch.status)],
      ['Jobs ended', 'gauge', progress],
      ['Spent', 'gauge', spendCell],
      ['Rate', 'number rate', (batch) => rateText(batch.rate)],
    ],
    batches,
  );
}

function keyTable(pool) {
  return table(
    [
      ['Key', 'name narrow', (key) => key.name],
      ['Spent', 'gauge', (key) => (key.budget ? spendCell(key) : [amount(key.spent), ' ', quiet('this month')])],
      ['Rate', 'number rate', (key) => rateText(measureRate(`key:${key.name}`, { ...key, status: pool.status }))],
    ],
    pool.keys,
  );
}

function firstSteps(viewer) {
  const jobs = ['Acme', 'Globex'].map((name) => ({ prompt: `Look up ${name}.` }));
  const command = [
    `curl '${new URL('v1/batches', ROOT)}'`,
    viewer.key && '-H "Authorization: Bearer $STIPEND_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d '${JSON.stringify({ defaults: { agent: 'demo' }, budget: { usd: 1 }, jobs })}'`,
  ];
  return section(
    'Nothing has run yet',
    {},
    h(
      'p',
      {},
      'Paste this into a terminal to run a batch on the simulated model, which costs nothing.',
      viewer.key && ' Put your key in STIPEND_API_KEY first.',
    ),
    h('pre', { class: 'command' }, command.filter(Boolean).join(' \\\n  ')),
  );
}
