import { jobOfRow } from '../domain/batch-plan.js';
import { parseId, rowId } from '../domain/ids.js';
import type { ResolvedJob } from '../domain/job-spec.js';
import type { BatchRecord, JobRecord } from '../store/records.js';
import type { Stores } from './stores.js';

/** Where a job's id says that it is a row. */
export function placeOfRow(id: string): { batch: string; row: number } | undefined {
  const { kind, stem, row } = parseId(id) ?? {};
  return kind === 'job' && row && rowId(`batch_${stem}`, row) === id ? { batch: `batch_${stem}`, row } : undefined;
}

/** The jobs that these rows would become now, by id. An id that names no row is left out. */
export async function readUnstartedRows(stores: Stores, ids: readonly string[]): Promise<Map<string, ResolvedJob>> {
  const places = ids.flatMap((id) => placeOfRow(id) ?? []);
  const jobs = new Map<string, ResolvedJob>();
  for (const batch of new Set(places.map((place) => place.batch))) {
    const numbers = places.filter((place) => place.batch === batch).map(({ row }) => row);
    for (const [number, job] of await readRowsAsJobs(stores, batch, numbers)) jobs.set(rowId(batch, number), job);
  }
  return jobs;
}

/** The same for one batch, by the rows' numbers. */
export async function readRowsAsJobs(
  { archive }: Stores,
  batch: string,
  numbers: readonly number[],
): Promise<Map<number, ResolvedJob>> {
  const [plan, rows] = await Promise.all([archive.batches.plan(batch), archive.rows.read(batch, numbers)]);
  const jobs = new Map<number, ResolvedJob>();
  if (plan) for (const { number, data } of rows) jobs.set(number, jobOfRow(data, plan));
  return jobs;
}

/** The record that a row starts with. Until it has one of its own, this also says how it stands. */
export function unstartedRecord(batch: BatchRecord, row: number): JobRecord {
  const { id, owner, customer, label, created_at, unpriced } = batch;
  return {
    id: rowId(id, row),
    kind: 'job',
    status: 'queued',
    batch: id,
    row,
    owner,
    customer,
    label,
    unpriced,
    created_at,
    generation: 1,
    revision: batch.revision,
  };
}

/** Cancelling a batch only counts the rows that never became jobs. */
export function shownUnstarted(batch: BatchRecord, row: number): JobRecord {
  const record = unstartedRecord(batch, row);
  if (!batch.cancel_detail) return record;
  return {
    ...record,
    status: 'cancelled',
    stop_reason: 'cancelled',
    detail: batch.cancel_detail,
    finished_at: batch.cancelled_at,
  };
}

const PORTION_BYTES = 4_000_000;

/** Splits items so that each portion can be read at once. One job alone may be 8 MB. */
export function portions<Item extends { bytes: number }>(items: readonly Item[]): Item[][] {
  const split: Item[][] = [];
  let bytes = Number.POSITIVE_INFINITY;
  for (const item of items) {
    if (bytes >= PORTION_BYTES) {
      split.push([]);
      bytes = 0;
    }
    split.at(-1)?.push(item);
    bytes += item.bytes;
  }
  return split;
}
