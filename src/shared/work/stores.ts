import type { Archive } from '../archive/archive.js';
import type { Store } from '../store/store.js';

/** Work is always in at least one of the two. It is looked for in Redis first, since it only ever leaves for the archive. */
export interface Stores {
  store: Store;
  archive: Archive;
}
