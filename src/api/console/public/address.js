// Filters and pages live in the address, so that Back, a reload and a shared link all keep them.
import { h } from './dom.js';

export function readAddress() {
  const [path, search] = location.hash.slice(1).split('?');
  return { path: path || '/', query: new URLSearchParams(search) };
}

export function changeQuery(change) {
  const { path, query } = readAddress();
  change(query);
  location.hash = query.size > 0 ? `${path}?${query}` : path;
}

/** The API pages only forwards, so `name` is repeated in the address, once for each page that has been passed. */
export function cursor(query, name) {
  return query.getAll(name).at(-1);
}

export function nextOf(page) {
  return page.has_more ? page.data.at(-1)?.id : null;
}

export function pager(query, name, next) {
  const passed = query.getAll(name);
  if (passed.length === 0 && !next) return null;
  const button = (label, isPossible, change) =>
    h(
      'button',
      { type: 'button', 'aria-disabled': !isPossible, onclick: () => isPossible && changeQuery(change) },
      label,
    );
  return h(
    'nav',
    { class: 'pager', 'aria-label': `Pages of ${name}` },
    h('span', { class: 'quiet' }, `Page ${passed.length + 1}`),
    button('Previous', passed.length > 0, (now) => now.delete(name, passed.at(-1))),
    button('Next', next, (now) => now.has(name, next) || now.append(name, next)),
  );
}
