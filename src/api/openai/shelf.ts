import type { ChainableCommander } from 'ioredis';
import { PREFIX } from '../../shared/store/keys.js';
import type { Store } from '../../shared/store/store.js';

export const OPENAI_PREFIX = `${PREFIX}openai:`;
const PAGE = 200;

export interface Shelved {
  /** Ids sort by age. */
  id: string;
  owner: string | undefined;
}

/** Records that Redis expires by itself, listed for everyone and for each key. */
export class Shelf<Item extends Shelved> {
  constructor(private readonly name: 'files' | 'failed-batches') {}

  /** Stores the item in one transaction with whatever `writes` already holds. */
  async put(store: Store, item: Item, keepMs: number, writes = store.redis.multi()): Promise<void> {
    writes.set(this.key(item.id), JSON.stringify(item), 'PX', keepMs);
    for (const index of this.indexesOf(item)) {
      // Each new item clears away a few that have expired, and an index goes with its last one.
      const oldest = await store.redis.zrangebylex(index, '-', '+', 'LIMIT', 0, PAGE);
      const items = await this.read(store, oldest);
      for (const id of oldest.filter((_, i) => !items[i])) writes.zrem(index, id);
      writes.zadd(index, 0, item.id).pexpire(index, keepMs, 'NX').pexpire(index, keepMs, 'GT');
    }
    await commit(writes);
  }

  /** `sees` is the only owner whose items count, or undefined for all. */
  async get(store: Store, id: string, sees: string | undefined): Promise<Item | undefined> {
    const [item] = await this.read(store, [id]);
    return !sees || item?.owner === sees ? item : undefined;
  }

  async remove(store: Store, item: Item): Promise<void> {
    await store.redis.unlink(this.key(item.id));
    await Promise.all(this.indexesOf(item).map((index) => store.redis.zrem(index, item.id)));
  }

  /** Newest first. */
  async *list(store: Store, sees: string | undefined, after?: string): AsyncGenerator<Item> {
    for (let below = after ? `(${after}` : '+'; ; ) {
      const ids = await store.redis.zrevrangebylex(this.index(sees), below, '-', 'LIMIT', 0, PAGE);
      for (const item of await this.read(store, ids)) if (item) yield item;
      if (ids.length < PAGE) return;
      below = `(${ids.at(-1)}`;
    }
  }

  private async read({ redis }: Store, ids: string[]): Promise<(Item | undefined)[]> {
    const stored = ids.length > 0 ? await redis.mget(ids.map((id) => this.key(id))) : [];
    return stored.map((json) => (json ? JSON.parse(json) : undefined));
  }

  private key(id: string): string {
    return `${OPENAI_PREFIX}${this.name}:item:${id}`;
  }

  private index(owner: string | undefined): string {
    return `${OPENAI_PREFIX}${this.name}:index:${owner ?? ''}`;
  }

  private indexesOf({ owner }: Item): string[] {
    return [...new Set([this.index(undefined), this.index(owner)])];
  }
}

/** ioredis returns the errors of a transaction's commands, or wraps them, instead of throwing them. */
export async function commit(writes: ChainableCommander): Promise<void> {
  const replies = await writes.exec().catch((error) => Promise.reject(error.previousErrors?.[0] ?? error));
  for (const [error] of replies ?? []) if (error) throw error;
}
