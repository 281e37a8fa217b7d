import type { Archive } from '../archive/archive.js';
import type { Config } from '../config/config.js';
import type { Log } from '../log.js';
import { Prices } from '../pricing/prices.js';
import type { Store } from '../store/store.js';
import { Archiver } from './archiver.js';
import { Health } from './health.js';
import { Resolver } from './resolver.js';
import type { Stores } from './stores.js';

/** What both roles need in order to read and change work. */
export interface Backend extends Stores {
  archiver: Archiver;
  health: Health;
  resolver: Resolver;
}

export function createBackend(config: Config, store: Store, archive: Archive, log: Log): Backend {
  const stores = { store, archive };
  const archiver = new Archiver(stores);
  return {
    ...stores,
    archiver,
    health: new Health(stores, archiver, log),
    resolver: new Resolver(config, new Prices(config)),
  };
}
