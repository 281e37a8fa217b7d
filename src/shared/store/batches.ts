import type { Batch, Counts, ResultColumns } from '../domain/batch.js';
import { rowId } from '../domain/ids.js';
import type { Job } from '../domain/job.js';
import { parseJson } from '../domain/json.js';
import type { JsonObject } from '../domain/messages.js';
import { toUsd } from '../domain/money.js';
import { JOB_STATUSES, STOP_REASONS } from '../domain/status.js';
import type { Obstacle } from '../pricing/boundable.js';
import { eachJob, readJobRecords } from './jobs.js';
import { keys } from './keys.js';
import { portions } from './portions.js';
import { amountOf, type BatchRecord, budgetOf, type JobRecord, type PeriodRecord, timeOf, usageOf } from './records.js';
import type { Store } from './store.js';

/** What the scripts need not know about a batch. */
export interface AboutBatch {
  metadata: JsonObject;
  webhook_url: string | null;
  columns: ResultColumns;
  /** Why it cannot be given any budget, or one in dollars, later on. */
  unbounded: Obstacle | undefined;
  unpriced: Obstacle | undefined;
  /** Whatever the protocol that made it wants to remember. */
  origin: JsonObject | undefined;
}

/** The records of those batches that exist, with their status and counts as users see them. */
export async function readBatchRecords(store: Store, ids: readonly string[]): Promise<BatchRecord[]> {
  const [pool, ...batches] = await store.records<PeriodRecord & BatchRecord>(['pool', ...ids]);
  return batches.flatMap((stored): BatchRecord[] => {
    if (!stored?.status) return [];
    const batch: BatchRecord =
      pool?.halt && stored.status === 'running'
        ? { ...stored, status: 'paused', cause: 'pool', detail: pool.halt }
        : stored;
    return [
      batch.status === 'paused' ? { ...batch, queued: 0, paused: (batch.paused ?? 0) + (batch.queued ?? 0) } : batch,
    ];
  });
}

export async function readAbout(store: Store, id: string): Promise<AboutBatch | undefined> {
  return parseJson<AboutBatch | null>((await store.redis.get(keys.about(id))) ?? 'null') ?? undefined;
}

export async function readBatch(store: Store, id: string): Promise<Batch | undefined> {
  return (await describeBatches(store, await readBatchRecords(store, [id])))[0];
}

export async function readOpenBatches(store: Store): Promise<BatchRecord[]> {
  return readBatchRecords(store, (await store.redis.smembers(keys.openBatches)).sort());
}

export async function describeBatches(store: Store, records: readonly BatchRecord[]): Promise<Batch[]> {
  const abouts = await Promise.all(records.map((batch) => readAbout(store, batch.id)));
  return records.flatMap((batch, i) => {
    const about = abouts[i];
    return about ? describeBatch(batch, about) : [];
  });
}

/** `describeBatches` for more batches than memory might hold at once. */
export async function* eachBatch(store: Store, records: readonly BatchRecord[]): AsyncGenerator<Batch> {
  for (const portion of await portions(store, records, (batch) => keys.about(batch.id)))
    yield* await describeBatches(store, portion);
}

/** A batch's rows in input order, a page at a time. */
export async function* readRows(
  store: Store,
  batch: Pick<BatchRecord, 'id' | 'total'>,
  after = 0,
): AsyncGenerator<JobRecord[]> {
  const PAGE = 200;
  for (let done = after; done < batch.total; done += PAGE) {
    const ids = Array.from({ length: Math.min(PAGE, batch.total - done) }, (_, i) => rowId(batch.id, done + i + 1));
    yield await readJobRecords(store, ids);
  }
}

export async function* readResults(store: Store, batch: BatchRecord): AsyncGenerator<Job> {
  for await (const rows of readRows(store, batch)) yield* eachJob(store, rows);
}

function describeBatch(batch: BatchRecord, about: AboutBatch): Batch {
  return {
    id: batch.id,
    key: batch.owner ?? null,
    status: batch.status ?? 'cancelled',
    pause_reason: batch.status === 'paused' ? (batch.cause ?? null) : null,
    detail: batch.detail ?? null,
    total: batch.total,
    first: batch.first ?? null,
    counts: Object.fromEntries(JOB_STATUSES.map((status) => [status, batch[status] ?? 0])) as Counts,
    stop_reasons: Object.fromEntries(
      STOP_REASONS.filter((reason) => batch[`ended_${reason}`]).map((reason) => [reason, batch[`ended_${reason}`]]),
    ),
    budget: budgetOf(batch),
    spent: amountOf(batch, 'spent'),
    held: amountOf(batch, 'held'),
    usage: usageOf(batch),
    forecast_usd: forecastUsd(batch),
    metadata: about.metadata,
    webhook_url: about.webhook_url,
    created_at: timeOf(batch.created_at),
    finished_at: timeOf(batch.finished_at),
  };
}

function forecastUsd(batch: BatchRecord): number | null {
  const { completed = 0, stopped = 0, failed = 0, cancelled = 0, spent_usd = 0, ended_usd = 0 } = batch;
  if (batch.unpriced) return null;
  if (batch.finished_at) return toUsd(spent_usd);
  const ended = completed + stopped + failed;
  // Rows that failed before they cost anything say nothing about the rest.
  if (completed + stopped === 0 && (failed === 0 || ended_usd === 0)) return null;
  return toUsd(Math.max(spent_usd, Math.round((ended_usd / ended) * (batch.total - cancelled))));
}
