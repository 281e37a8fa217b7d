import { PREFIX } from '../../../src/shared/store/keys.js';
import type { BatchRecord, JobRecord } from '../../../src/shared/store/records.js';
import type { Store } from '../../../src/shared/store/store.js';

type StoredHold = { usd: number; tokens: number; charged?: true; throttle?: string } & Record<string, unknown>;

/** Any record, with the fields that only the scripts read. */
export type Stored = Omit<JobRecord, 'admitted'> &
  Omit<BatchRecord, 'status' | 'admitted'> & {
    admitted?: true | number;
    holds?: Record<string, StoredHold>;
    attempt?: number;
    seats?: { id: string };
    seated?: true;
    line?: string;
    gate?: string;
    period?: number;
    period_end?: number;
    waiters?: number;
    in_flight?: number;
    cost?: number;
    input?: number;
    corrected_usd?: number;
    cancel_detail?: string;
    removed?: true;
  };

export type Snapshot = Awaited<ReturnType<typeof takeSnapshot>>;

const RECORD = /^((job|batch)_\w+|pool|tally|(key|model|provider|tool|sub-agents):(?!.*:(line|gate)$).+)$/;
const PLACE = /:(line|gate|backlog|admitted)$/;

/** Every record, and the members of every place in which jobs wait. */
export async function takeSnapshot(store: Store) {
  const names = (await store.redis.keys(`${PREFIX}*`)).map((key) => key.slice(PREFIX.length)).sort();
  const placeNames = names.filter((name) => PLACE.test(name));
  const [found, ...members] = await Promise.all([
    store.records<Stored>(names.filter((name) => RECORD.test(name))),
    ...placeNames.map((name) => store.redis.zrange(PREFIX + name, '0', '-1')),
  ]);
  const all = found.filter((record) => record !== undefined);
  return {
    names,
    all,
    byId: new Map(all.map((record) => [record.id, record])),
    jobs: all.filter(({ id }) => id.startsWith('job_')),
    batches: all.filter(({ id }) => id.startsWith('batch_')),
    places: new Map(placeNames.map((name, i) => [name, members[i] as string[]])),
  };
}

/** The job, the jobs above it, and its batch. */
export function payersOf({ byId }: Snapshot, id: string): string[] {
  const { parent, batch } = byId.get(id) as Stored;
  return parent ? [id, ...payersOf({ byId } as Snapshot, parent)] : batch ? [id, batch] : [id];
}

export function sum<Item>(items: Item[], amount: (item: Item) => number | undefined): number {
  return items.reduce((total, item) => total + (amount(item) ?? 0), 0);
}
