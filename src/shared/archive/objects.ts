import { parseJson, stringifyJson } from '../domain/json.js';
import type { Database } from './tables.js';

const PAGE = 200;

export interface Owned {
  /** Ids sort by age. */
  id: string;
  owner: string | undefined;
}

/** A kind of small object that expires, such as the description of a file. The type parameter is what it holds. */
export type ObjectKind<Item extends Owned> = { name: string; item?: Item };

export class ArchivedObjects {
  constructor(private readonly db: Database) {}

  async put<Item extends Owned>({ name }: ObjectKind<Item>, item: Item, expiresAt: number): Promise<void> {
    const values = { owner: item.owner ?? null, expires_at: expiresAt, data: stringifyJson(item) };
    await this.db
      .insertInto('objects')
      .values({ kind: name, id: item.id, ...values })
      .onConflict((conflict) => conflict.columns(['kind', 'id']).doUpdateSet(values))
      .execute();
  }

  /** `sees` is the only owner whose items count, or undefined for all. */
  async get<Item extends Owned>(kind: ObjectKind<Item>, id: string, sees?: string): Promise<Item | undefined> {
    // An id comes from a request's path, and may hold anything.
    if (id.includes('\0')) return undefined;
    const found = await this.visible(kind, sees).where('id', '=', id).executeTakeFirst();
    return found && parseJson(found.data);
  }

  /** Newest first. */
  async *list<Item extends Owned>(
    kind: ObjectKind<Item>,
    sees: string | undefined,
    after?: string,
  ): AsyncGenerator<Item> {
    for (let below = after; ; ) {
      const newest = this.visible(kind, sees).orderBy('id', 'desc').limit(PAGE);
      const page = await (below ? newest.where('id', '<', below) : newest).execute();
      for (const { data } of page) yield parseJson<Item>(data);
      if (page.length < PAGE) return;
      below = page.at(-1)?.id;
    }
  }

  async remove({ name }: ObjectKind<Owned>, id: string): Promise<void> {
    await this.db.deleteFrom('objects').where('kind', '=', name).where('id', '=', id).execute();
  }

  async removeExpired(): Promise<void> {
    await this.db.deleteFrom('objects').where('expires_at', '<=', Date.now()).execute();
  }

  private visible({ name }: ObjectKind<Owned>, sees: string | undefined) {
    const all = this.db
      .selectFrom('objects')
      .select(['id', 'data'])
      .where('kind', '=', name)
      .where('expires_at', '>', Date.now());
    return sees ? all.where('owner', '=', sees) : all;
  }
}
