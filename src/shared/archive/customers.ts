import type { CustomerRecord } from '../store/records.js';
import { type Database, escaped, type Tables } from './tables.js';

export function customerRow(record: CustomerRecord): Tables['customers'] {
  return { id: record.id, owner: record.owner ?? '', name: escaped(record.customer), record: JSON.stringify(record) };
}

/** Customers as they were when the feed last told of them. Of one that is also in Redis, Redis has the later word. */
export class ArchivedCustomers {
  constructor(private readonly db: Database) {}

  async records(ids: readonly string[]): Promise<CustomerRecord[]> {
    if (ids.length === 0) return [];
    const found = await this.db.selectFrom('customers').select('record').where('id', 'in', ids).execute();
    return found.map(({ record }) => JSON.parse(record));
  }

  /** Those with the first so many names that follow `after`. `owner` is undefined for everyone's. */
  async list(owner: string | undefined, after: string, names: number): Promise<CustomerRecord[]> {
    const all = this.db.selectFrom('customers');
    const visible = owner ? all.where('owner', '=', owner) : all;
    const page = visible.select('name').distinct().where('name', '>', escaped(after)).orderBy('name').limit(names);
    const found = await visible.select('record').where('name', 'in', page).orderBy('name').orderBy('owner').execute();
    return found.map(({ record }) => JSON.parse(record));
  }
}
