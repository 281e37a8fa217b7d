import type { Redis } from 'ioredis';
import type Sqlite from 'libsql';
import { isBefore } from '../../../src/shared/store/feed.js';
import { PREFIX } from '../../../src/shared/store/keys.js';
import { unpackRecord, unpackr } from '../../../src/shared/store/reader.js';

/** Any record, with the fields that only the scripts read. */
// biome-ignore lint/suspicious/noExplicitAny: the checks reach into records of every kind
export type Stored = Record<string, any>;

export type Snapshot = Awaited<ReturnType<Camera['take']>>;

const DUMP = `
local dump = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local type, value = redis.call('TYPE', key).ok, {}
  if type == 'string' and not (key:find(':spec$') or key:find(':about$') or key:find(':format$')) then
    type, value = 'record', redis.call('GET', key)
  elseif type == 'zset' and not key:find(':departures$') then value = redis.call('ZRANGE', key, 0, -1)
  elseif type == 'set' then value = redis.call('SMEMBERS', key)
  elseif type == 'stream' then value = redis.call('XRANGE', key, '-', '+') end
  dump[#dump + 1] = { key, type, value }
end
return dump`;

/** Reads both stores whole, and puts them together as a reader should: Redis has the later word. */
export class Camera {
  private archived;
  private readonly feedLines = new Map<string, Stored[]>();
  private readonly statements = {};

  constructor(
    private readonly redis: Redis,
    private readonly database: Sqlite.Database,
  ) {}

  async take() {
    const dump = await this.redis.callBuffer('EVAL', DUMP, 0);
    const archived = this.readArchive();
    const names: string[] = [];
    const live = new Map<string, Stored>();
    const sets = new Map<string, string[]>();
    const history: Stored[] = [...archived.spend];
    for (const [key, typeName, value] of dump) {
      const [name, type] = [key.toString().slice(PREFIX.length), typeName.toString()];
      names.push(name);
      if (type === 'record') live.set(name, unpackRecord(name, value));
      if (type.endsWith('set')) sets.set(name, value.map(String));
      if (type === 'stream') history.push(...this.spendAfter(archived.position, value));
    }
    const byId = new Map<string, Stored>([...archived.records, ...live]);
    const all = [...byId.values()];
    const ofKind = (...kinds: string[]) =>
      all.filter(({ kind }) => kinds.includes(kind)).sort((a, b) => (a.id < b.id ? -1 : 1));
    return {
      names,
      live,
      sets,
      history,
      byId,
      all,
      jobs: ofKind('job'),
      batches: ofKind('batch'),
      standing: ofKind('customer', 'key', 'pool'),
    };
  }

  private spendAfter(position: string, entries): Stored[] {
    return entries.flatMap(([id, [, items]]) => {
      const at = id.toString();
      if (!isBefore(position, at)) return [];
      if (!this.feedLines.has(at)) {
        const lines = unpackr.unpackMultiple(items).filter(({ kind }) => kind === 'spend');
        this.feedLines.set(at, lines);
      }
      return this.feedLines.get(at);
    });
  }

  private readArchive() {
    const [{ data_version: version }] = this.rows('pragma data_version');
    if (version === this.archived?.version) return this.archived;
    const records = this.rows(
      ['jobs', 'batches', 'accounts', 'customers'].map((table) => `select record from ${table}`).join(' union all '),
    ).flatMap(({ record }) => JSON.parse(record) ?? []);
    this.archived = {
      version,
      position: this.rows('select position from archive')[0].position,
      spend: this.rows('select * from spend'),
      records: records.map((record) => [record.id, record]),
    };
    return this.archived;
  }

  rows(sql: string): Stored[] {
    this.statements[sql] ??= this.database.prepare(sql);
    return this.statements[sql].all();
  }
}

/** The ids of the accounts that pay for a job or a batch, itself first. */
export function payersOf(byId: Map<string, Stored>, work: Stored): string[] {
  const above = work.parent ?? work.batch;
  if (above) return [work.id, ...(byId.has(above) ? payersOf(byId, byId.get(above)) : [])];
  return [work.id, work.payer, work.owner && `key:${work.owner}`, 'pool'].filter(Boolean);
}

export function sum<Item>(items: Item[], amount: (item: Item) => number | undefined): number {
  return items.reduce((total, item) => total + (amount(item) ?? 0), 0);
}

/** An absent counter is zero. `part` names a map within the record, such as `reserved`. */
export function check(record: Stored, field: string, expected: number, part?: string): void {
  const found = (part ? record[part] : record)?.[field] ?? 0;
  if (found !== expected) throw new Error(`${record.id} has ${part ?? ''} ${field} ${found}, and not ${expected}.`);
}

export function ensure(condition: unknown, record: Stored, complaint: string): void {
  if (!condition) throw new Error(`${record.id} ${complaint}: ${JSON.stringify(record)}`);
}

export function groupBy<Item>(items: Item[], keysOf: (item: Item) => (string | undefined)[]) {
  const groups = new Map<string | undefined, Item[]>();
  for (const item of items) {
    for (const key of keysOf(item))
      groups
        .set(key, groups.get(key) ?? [])
        .get(key)
        .push(item);
  }
  return (key: string): Item[] => groups.get(key) ?? [];
}
