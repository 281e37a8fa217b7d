import { changeQuery, cursor, nextOf, pager } from './address.js';
import { get } from './api.js';
import { batchButtons } from './batch-buttons.js';
import { costChart, stopReasonChart } from './charts.js';
import { h } from './dom.js';
import { amount, count, plural, usd } from './format.js';
import {
  batchName,
  budgetBar,
  endedCount,
  figures,
  heading,
  jobTable,
  ofBudget,
  progressBar,
  quiet,
  section,
  unconfirmedPart,
  when,
} from './parts.js';
import { measureRate, rateFigure } from './rates.js';

const PAGE = 25;

export function batchView(id) {
  let last;
  return async ({ query, pool }) => {
    const batch = await get(`v1/batches/${id}`);
    const filter = { status: query.get('status'), stop_reason: query.get('stop_reason') };
    // A filter may search every row, so the rows of a batch that has not changed are not read again.
    const version = JSON.stringify(batch) + query;
    if (last?.version !== version) {
      const [costs, jobs] = await Promise.all([
        get(`console/batches/${id}/costs`),
        get('v1/jobs', { batch_id: id, limit: PAGE, after: cursor(query, 'jobs'), ...filter }),
      ]);
      last = { version, costs, jobs };
    }
    const { costs, jobs } = last;
    return {
      title: batchName(batch),
      content: [
        heading({
          trail: ['Batch'],
          name: batchName(batch),
          work: batch,
          facts: [['submitted ', when(batch.created_at)], batch.finished_at && ['ended ', when(batch.finished_at)]],
          buttons: batchButtons(batch, pool),
        }),
        batchFigures(batch),
        h(
          'div',
          { class: 'pair' },
          section('Stop reasons', {}, stopReasonChart(batch)),
          section('Cost per job', {}, costChart(costs)),
        ),
        section(
          'Jobs',
          { aside: h('div', { class: 'tools' }, downloads(id), filterMenu(batch, filter)) },
          jobs.data.length > 0 ? jobTable(jobs.data) : h('p', { class: 'empty' }, 'No job matches.'),
          pager(query, 'jobs', nextOf(jobs)),
        ),
      ],
    };
  };
}

function batchFigures(batch) {
  const open = ['running', 'queued', 'waiting', 'paused'].filter((name) => batch.counts[name] > 0);
  const { unconfirmed_calls: unconfirmed } = batch.usage;
  return figures(
    [
      'Jobs ended',
      [count(endedCount(batch)), quiet(` of ${count(batch.total)}`)],
      open.map((name) => `${count(batch.counts[name])} ${name}`).join(', ') || 'none open',
      progressBar(batch),
    ],
    [
      'Spent',
      amount(batch.spent),
      ofBudget(batch),
      unconfirmedPart(batch),
      unconfirmed > 0 && ` (${plural(unconfirmed, 'call')} brought no usage)`,
      batch.held.tokens > 0 && `, ${amount(batch.held)} held`,
      budgetBar(batch),
    ],
    rateFigure(measureRate(batch.id, batch)),
    ['Forecast', batch.forecast_usd === null ? '–' : usd(batch.forecast_usd), forecastNote(batch)],
  );
}

function forecastNote({ forecast_usd: forecast, budget, spent, finished_at: finishedAt }) {
  if (spent.usd === null) return 'the model has no price';
  if (forecast === null) return 'once a job has ended';
  if (finishedAt) return 'the final cost';
  if (forecast > budget?.usd)
    return h('span', { class: 'warning' }, `${usd(forecast - budget.usd)} more than the budget`);
  return 'at the mean of ended jobs';
}

function downloads(id) {
  const link = (format, label) => h('a', { href: `v1/batches/${id}/results?format=${format}`, download: '' }, label);
  return [link('csv', 'Download CSV'), link('jsonl', 'Download JSONL')];
}

function filterMenu(batch, filter) {
  const group = (label, field, counts) => {
    const names = new Set(Object.keys(counts)).add(filter[field]);
    const options = [...names]
      .filter(Boolean)
      .map((name) => h('option', { key: name, value: `${field}=${name}` }, name));
    return h('optgroup', { label }, options);
  };
  function onchange({ target }) {
    changeQuery((query) => {
      for (const name of ['status', 'stop_reason', 'jobs']) query.delete(name);
      if (target.value) query.set(...target.value.split('='));
    });
  }
  const value =
    Object.entries(filter)
      .find(([, name]) => name)
      ?.join('=') ?? '';
  return h(
    'select',
    { 'aria-label': 'Filter jobs', value, onchange },
    h('option', { value: '' }, 'All jobs'),
    group('Status', 'status', batch.counts),
    group('Stop reason', 'stop_reason', batch.stop_reasons),
  );
}
