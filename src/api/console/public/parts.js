import { h } from './dom.js';
import { amount, budgetText, count, time, usd } from './format.js';

export const quiet = (...children) => h('span', { class: 'quiet' }, children);
export const status = (name) => h('span', { class: `status ${name}` }, name);
export const when = (iso) => h('time', { datetime: iso, title: iso }, time(iso));
export const jobLink = (id, ...text) => h('a', { href: `#/jobs/${id}` }, text);

export function batchName({ id, metadata: { name, input_file: path } }) {
  const file = typeof path === 'string' && path.split('/').at(-1);
  return [name, file].find((text) => typeof text === 'string' && text.trim()) ?? id;
}

export function batchLink(batch) {
  return h('a', { href: `#/batches/${batch.id}` }, batchName(batch));
}

export function section(title, { aside } = {}, ...children) {
  const head = h('div', { class: 'section-head' }, h('h2', {}, title), aside);
  return h('section', { key: title, 'aria-label': title }, head, children);
}

/** The top of a batch's or a job's page. */
export function heading({ trail, name, work, facts, buttons }) {
  const listed = (items) => items.filter(Boolean).map((item) => h('li', {}, item));
  return h(
    'div',
    { class: 'heading' },
    h('nav', { 'aria-label': 'Breadcrumb' }, h('ol', {}, listed([h('a', { href: '#/' }, 'Overview'), ...trail]))),
    h('h1', { tabindex: -1 }, name),
    h(
      'ul',
      { class: 'facts' },
      listed([
        status(work.status),
        name !== work.id && h('code', {}, work.id),
        work.key && `key ${work.key}`,
        work.customer && ['customer ', h('bdi', {}, work.customer)],
        ...facts,
      ]),
    ),
    h('div', { class: 'buttons' }, buttons),
    work.detail && h('p', { class: `detail ${work.status}` }, work.detail),
  );
}

/** Each figure is [label, value, ...what stands under it]. */
export function figures(...list) {
  const figure = ([label, value, ...rest]) =>
    h('div', {}, h('dt', {}, label), h('dd', { class: 'figure' }, value), h('dd', {}, rest));
  return h('dl', { class: 'figures' }, list.filter(Boolean).map(figure));
}

/** Parts are [class, share of the whole], laid end to end. The same numbers always stand beside it as text. */
export function bar(parts) {
  let start = 0;
  const rects = parts.map(([kind, share]) => {
    const x = start;
    start += share;
    return h('rect', { class: kind, x: `${x * 100}%`, width: `${share * 100}%`, height: '100%' });
  });
  return h('svg', { class: 'bar', 'aria-hidden': 'true' }, rects);
}

export function endedCount({ counts }) {
  return counts.completed + counts.stopped + counts.failed + counts.cancelled;
}

export function progressBar({ counts, total }) {
  const order = ['completed', 'stopped', 'failed', 'cancelled', 'running'];
  return bar(order.map((name) => [name, counts[name] / total]));
}

/** Of a budget in both dollars and tokens, shows the one that is nearer its end. */
export function budgetBar({ budget, spent, held }) {
  if (!budget) return null;
  const share = (used, unit) => (budget[unit] ? (used?.[unit] ?? 0) / budget[unit] : 0);
  const unit = share(spent, 'tokens') > share(spent, 'usd') ? 'tokens' : 'usd';
  return bar([
    [share(spent, unit) >= 0.9 ? 'nearly-spent' : 'spent', share(spent, unit)],
    ['held', share(held, unit)],
  ]);
}

export function ofBudget({ budget }) {
  return budget ? `of ${budgetText(budget)}${budget.per ? ` a ${budget.per}` : ''}` : 'with no budget';
}

/** Follows `ofBudget`. */
export function unconfirmedPart({ spent }) {
  return spent.unconfirmed_usd > 0 ? `, ${usd(spent.unconfirmed_usd)}\u00a0unconfirmed` : '';
}

export function spendCell(account) {
  return [amount(account.spent), ' ', quiet(ofBudget(account), unconfirmedPart(account)), budgetBar(account)];
}

/** Each column is [title, class, cell of an item]. The first names the row. */
export function table(columns, items) {
  const [[, firstKind, firstCell], ...rest] = columns.filter(Boolean);
  const head = columns.filter(Boolean).map(([title, kind]) => h('th', { scope: 'col', class: kind }, title));
  const row = (item) =>
    h(
      'tr',
      { key: item.id ?? item.name },
      h('th', { scope: 'row', class: firstKind }, firstCell(item)),
      rest.map(([title, kind, cell]) => h('td', { class: kind, 'data-title': title }, cell(item))),
    );
  return h('table', {}, h('thead', {}, h('tr', {}, head)), h('tbody', {}, items.map(row)));
}

export function jobTable(jobs, { showKey = false, showTime = false } = {}) {
  const outputOf = ({ output, detail }) =>
    output === null ? (detail ?? '') : typeof output === 'string' ? output : JSON.stringify(output);
  const reason = (job) => job.status === 'stopped' && [' ', quiet(job.stop_reason)];
  return table(
    [
      ['Job', 'name', (job) => [jobLink(job.id, job.custom_id || job.id), h('small', {}, outputOf(job).slice(0, 200))]],
      showKey && ['Key', 'short', (job) => job.key ?? '–'],
      ['Status', 'short', (job) => [status(job.status), reason(job)]],
      showTime && ['Submitted', 'short', (job) => when(job.created_at)],
      ['Turns', 'number', (job) => count(job.usage.turns)],
      ['Spent', 'number', (job) => amount(job.spent)],
    ],
    jobs,
  );
}
