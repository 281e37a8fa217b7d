// Views describe the page afresh at each update, and `patch` changes only what differs. That keeps focus, scroll,
// selection and open <details> as they were. Strings only ever become text nodes.

const SVG_TAGS = new Set(['svg', 'rect']);
const drawn = new WeakMap();

/** An element. `key` tells it from its siblings, `on…` is a handler, and a child that is false or null is left out. */
export function h(tag, props = {}, ...children) {
  return { tag, props, children };
}

export function patch(parent, children) {
  const wanted = new Map(children.flat(Number.POSITIVE_INFINITY).flatMap(keyed));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(child);
    if (drawn.get(node)?.child !== child) update(node, child);
    drawn.set(node, { key, child });
    if (node === next) next = next.nextSibling;
    // Moving an element takes its focus away, so the others move around the one that has it.
    else if (node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function keyed(child, index) {
  if (child === null || child === undefined || child === false || child === '') return [];
  return [[`${child.tag}:${child.props?.key ?? index}`, child]];
}

function create({ tag }) {
  if (!tag) return document.createTextNode('');
  return SVG_TAGS.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
}

function update(node, child) {
  if (!child.tag) {
    if (node.textContent !== String(child)) node.textContent = child;
    return;
  }
  patch(node, child.children);
  const before = drawn.get(node)?.child.props ?? {};
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name];
    if (name === 'key' || value === before[name]) continue;
    if (name.startsWith('on') || name === 'value') node[name] = value ?? null;
    else if (value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
}
