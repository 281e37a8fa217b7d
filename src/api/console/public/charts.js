import { h } from './dom.js';
import { count, percent, plural, usd } from './format.js';
import { bar, jobLink, quiet } from './parts.js';

const BINS = 24;
const STATUS_AFTER = { end_turn: 'completed', error: 'failed', cancelled: 'cancelled' };

export function stopReasonChart(batch) {
  const reasons = Object.entries(batch.stop_reasons).sort((a, b) => b[1] - a[1]);
  const ended = reasons.reduce((sum, [, jobs]) => sum + jobs, 0);
  if (ended === 0) return h('p', { class: 'empty' }, 'No job has ended yet.');
  const row = ([reason, jobs]) =>
    h(
      'li',
      { key: reason },
      h('a', { href: `#/batches/${batch.id}?stop_reason=${reason}` }, reason),
      bar([[STATUS_AFTER[reason] ?? 'stopped', jobs / ended]]),
      h('span', {}, count(jobs)),
      quiet(percent(jobs, ended)),
    );
  return h('ul', { class: 'reasons' }, reasons.map(row));
}

export function costChart({ costs_usd: costs, dearest_id: dearestId, is_sample: isSample }) {
  const dearest = costs.at(-1);
  if (!dearest) return h('p', { class: 'empty' }, 'No job has ended with a cost yet.');
  const bins = Array(BINS).fill(0);
  for (const cost of costs) bins[Math.min(BINS - 1, Math.floor((cost / dearest) * BINS))]++;
  const tallest = Math.max(...bins);
  const column = (jobs, i) => {
    // A lone dear job is the one to see, so no column is too short to notice.
    const height = jobs && Math.max(3, (jobs / tallest) * 100);
    return h('rect', { class: 'spent', x: i + 0.08, width: 0.84, y: 100 - height, height });
  };
  const quantile = (share) => usd(costs[Math.ceil(share * costs.length) - 1]);
  const label = `Histogram of cost per job, from ${usd(costs[0])} to ${usd(dearest)}`;
  return h(
    'figure',
    { class: 'histogram' },
    h(
      'svg',
      { viewBox: `0 0 ${BINS} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': label },
      bins.map(column),
    ),
    h(
      'div',
      { class: 'axis', 'aria-hidden': 'true' },
      ['$0', usd(dearest / 2), usd(dearest)].map((tick) => quiet(tick)),
    ),
    h(
      'figcaption',
      {},
      `Median ${quantile(0.5)}, 95th percentile ${quantile(0.95)}, `,
      jobLink(dearestId, `dearest${isSample ? ' sampled' : ''} ${usd(dearest)}`),
      '. ',
      h('small', {}, `From ${isSample ? 'an even sample of ' : ''}${plural(costs.length, 'ended job')}.`),
    ),
  );
}
