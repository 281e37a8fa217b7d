import type { Store } from './store.js';

const PORTION_BYTES = 4_000_000;

/** Splits items so that the strings stored for each portion can be read at once. One job alone may be 8 MB. */
export async function portions<Item>(
  store: Store,
  items: readonly Item[],
  keyOf: (item: Item) => string,
): Promise<Item[][]> {
  const sizes = await Promise.all(items.map((item) => store.redis.strlen(keyOf(item))));
  const split: Item[][] = [];
  let bytes = Number.POSITIVE_INFINITY;
  for (const [i, item] of items.entries()) {
    if (bytes >= PORTION_BYTES) {
      split.push([]);
      bytes = 0;
    }
    split.at(-1)?.push(item);
    bytes += sizes[i] ?? 0;
  }
  return split;
}
