import { parseId } from '../domain/ids.js';
import type { BatchStatus, JobStatus, StopReason } from '../domain/status.js';
import { readBatchRecords, readRows } from './batches.js';
import { readJobRecords } from './jobs.js';
import { keys } from './keys.js';
import type { BatchRecord, JobRecord } from './records.js';
import type { Store } from './store.js';

interface Listing {
  /** Undefined for everyone's work. */
  owner: string | undefined;
  after?: string;
}

export interface JobFilter extends Listing {
  status?: JobStatus;
  stop_reason?: StopReason;
  batch_id?: string;
}

/** Newest first, with each batch's rows together and in input order. */
export async function* listJobs(store: Store, filter: JobFilter): AsyncGenerator<JobRecord> {
  const after = parseId(filter.after ?? '');
  if (filter.batch_id) return yield* rowsOf(store, filter.batch_id, filter, after?.row);
  if (after?.row) yield* rowsOf(store, `batch_${after.stem}`, filter, after.row);
  for await (const ids of indexPages(store, 'work', filter)) {
    const singles = await readJobRecords(
      store,
      ids.filter((id) => id.startsWith('job_')),
    );
    for (const id of ids) {
      if (id.startsWith('batch_')) yield* rowsOf(store, id, filter);
      else yield* singles.filter((job) => job.id === id && matches(job, filter));
    }
  }
}

/** Newest first. */
export async function* listBatches(
  store: Store,
  filter: Listing & { status?: BatchStatus },
): AsyncGenerator<BatchRecord> {
  for await (const ids of indexPages(store, 'batches', filter)) {
    yield* (await readBatchRecords(store, ids)).filter((batch) => !filter.status || batch.status === filter.status);
  }
}

export async function takePage<Item>(
  items: AsyncIterable<Item>,
  limit: number,
): Promise<{ items: Item[]; hasMore: boolean }> {
  const taken: Item[] = [];
  for await (const item of items) {
    if (taken.length === limit) return { items: taken, hasMore: true };
    taken.push(item);
  }
  return { items: taken, hasMore: false };
}

async function* rowsOf(store: Store, batchId: string, filter: JobFilter, afterRow?: number): AsyncGenerator<JobRecord> {
  const [batch] = await readBatchRecords(store, [batchId]);
  if (!batch || (filter.owner && batch.owner !== filter.owner)) return;
  if ((filter.status && !batch[filter.status]) || (filter.stop_reason && !batch[`ended_${filter.stop_reason}`])) return;
  for await (const rows of readRows(store, batch, afterRow)) yield* rows.filter((row) => matches(row, filter));
}

function matches(job: JobRecord, { status, stop_reason }: JobFilter): boolean {
  return (!status || job.status === status) && (!stop_reason || job.stop_reason === stop_reason);
}

/** An index's members are `<stem>:<kind>`, and stems sort by age. */
export async function* indexPages(
  store: Store,
  index: 'work' | 'batches',
  { owner, after }: Listing,
): AsyncGenerator<string[]> {
  const PAGE = 200;
  const stem = parseId(after ?? '')?.stem;
  for (let below = stem ? `(${stem}` : '+'; ; ) {
    const members = await store.redis.zrevrangebylex(keys.index(index, owner), below, '-', 'LIMIT', 0, PAGE);
    yield members.map((member) => member.split(':').reverse().join('_'));
    if (members.length < PAGE) return;
    below = `(${members.at(-1)}`;
  }
}
