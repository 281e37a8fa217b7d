import { actionButton } from './actions.js';
import { readAddress } from './address.js';
import { ApiError, get } from './api.js';
import { batchView } from './batch.js';
import { h, patch } from './dom.js';
import { time } from './format.js';
import { jobView } from './job.js';
import { overview } from './overview.js';

const POLL_MS = 2000;
const LONG_WAIT_MS = 10_000;
const [main, controls, alerts, said] = ['main', '#controls', '#alerts', '#said'].map((name) =>
  document.querySelector(name),
);

/** `outage` is why the last update failed, and `refusal` why the last action did. */
const state = { viewer: null, pool: null, outage: null, refusal: null, updatedAt: null };
let view;
let timer;
let latestRound = 0;

/** A view is a function that reads what it needs and describes its page. */
function viewOf(path) {
  const [, kind, id] = /^\/(batches|jobs)\/([\w-]+)$/.exec(path) ?? [];
  if (kind) return kind === 'batches' ? batchView(id) : jobView(id);
  return path === '/' ? overview() : () => problemPage('Not found', 'The console has no such page.');
}

function problemPage(title, message) {
  const back = h('a', { href: '#/' }, 'Back to the overview');
  return { title, content: [h('h1', { tabindex: -1, class: 'alone' }, title), h('p', {}, message, ' ', back)] };
}

async function update() {
  clearTimeout(timer);
  const round = ++latestRound;
  const startedAt = performance.now();
  const { path, query } = readAddress();
  if (view?.path !== path) view = { path, read: viewOf(path), isNew: view !== undefined };
  const { read } = view;
  try {
    state.viewer ??= await get('console/viewer');
    const pool = state.viewer.is_admin ? await get('v1/pool') : null;
    if (round !== latestRound) return;
    // The button that stops all spending does not wait for the rest of the page.
    state.pool = pool;
    drawControls();
    const page = await read({ query, viewer: state.viewer, pool });
    if (round !== latestRound) return;
    Object.assign(state, { outage: null, updatedAt: new Date() });
    draw(page);
  } catch (error) {
    if (round !== latestRound) return;
    const isBadAddress = error.status === 404 || error.status === 400;
    state.outage = isBadAddress ? null : error.message;
    if (isBadAddress) draw(problemPage('Not found', error.message));
    if (!(error instanceof ApiError)) reportError(error);
  }
  drawNotices();
  // A server that is slow to answer is asked less often.
  const restMs = Math.min(Math.max(POLL_MS, (performance.now() - startedAt) * 3), POLL_MS * 5);
  if (!document.hidden) timer = setTimeout(update, restMs);
}

function draw({ title, content }) {
  const hadFocus = main.contains(document.activeElement);
  document.title = `${title} · Stipend`;
  patch(main, [h('div', { key: view.path }, content)]);
  if (view.isNew) scrollTo(0, 0);
  if (view.isNew || (hadFocus && !main.contains(document.activeElement)))
    main.querySelector('h1').focus({ preventScroll: true });
  view.isNew = false;
}

function drawControls() {
  const { viewer, pool } = state;
  patch(controls, [
    viewer?.key && h('span', { class: 'quiet viewer' }, `Signed in as ${viewer.key}`),
    viewer?.is_admin && h('a', { href: 'admin/queues' }, 'Queues'),
    pool &&
      actionButton(
        pool.status === 'paused'
          ? { label: 'Continue the pool', kind: 'solid', path: 'v1/pool/continue', said: 'The pool is running.' }
          : { label: 'Pause all spending', kind: 'danger', path: 'v1/pool/pause' },
      ),
  ]);
}

function drawNotices() {
  const { pool, outage, refusal, updatedAt } = state;
  const notice = (kind, ...text) => h('p', { class: `notice ${kind}` }, text);
  const asOf = updatedAt && ` This page is as of ${updatedAt.toLocaleTimeString()}.`;
  const command = h('code', {}, 'stipend worker');
  const dismiss = h('button', { type: 'button', onclick: () => onActed({}) }, 'Dismiss');
  const known = outage ? null : pool;
  main.classList.toggle('stale', outage !== null);
  patch(alerts, [
    outage && notice('failed', outage, asOf, ' Trying again.'),
    refusal && notice('failed', refusal, dismiss),
    known?.status === 'paused' && notice('paused', 'The pool is paused. No new call is sent until it is continued.'),
    known?.workers === 0 && notice('paused', 'No worker is running. Jobs wait until you start ', command, '.'),
    known?.providers.map((provider) => breakerNotice('provider', provider)),
    known?.tools.map((tool) => breakerNotice('tool', tool)),
  ]);
}

function breakerNotice(kind, { name, state: condition, until, detail }) {
  const isLongWait = Date.parse(until) - Date.now() > LONG_WAIT_MS;
  // A busy provider asks for a moment's rest all the time, and a notice that came and went would shake the page.
  if (condition === 'ok' || (condition === 'limited' && !isLongWait)) return null;
  return h(
    'p',
    { key: `${kind}:${name}`, class: `notice ${condition === 'down' ? 'failed' : 'paused'}` },
    h('strong', {}, `The ${kind} ${name} is ${condition === 'down' ? 'down' : 'limiting calls'}.`),
    isLongWait ? ` The next call goes out on ${time(until)}. ` : ' One call at a time is trying it. ',
    detail,
    isLongWait && state.pool.status === 'running' && actionButton({ label: 'Try now', path: 'v1/pool/continue' }),
  );
}

function onActed(outcome) {
  state.refusal = outcome.error ?? null;
  said.textContent = outcome.said ?? '';
  drawNotices();
  update();
}

addEventListener('acted', (event) => onActed(event.detail));
addEventListener('hashchange', () => onActed({}));
document.addEventListener('visibilitychange', () => (document.hidden ? clearTimeout(timer) : update()));
update();
