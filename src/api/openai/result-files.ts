import type { Job } from '../../shared/domain/job.js';
import { stringifyJson } from '../../shared/domain/json.js';
import { readRows } from '../../shared/store/batches.js';
import { describeJobs } from '../../shared/store/jobs.js';
import { keys } from '../../shared/store/keys.js';
import { portions } from '../../shared/store/portions.js';
import type { BatchRecord } from '../../shared/store/records.js';
import type { Store } from '../../shared/store/store.js';
import { listAccepted, type ResultKind, readAccepted, resultFileId } from './batch-object.js';
import { completionOf, hasAnswer } from './completion.js';
import { OPENAI_PREFIX } from './shelf.js';

const KINDS_BY_ID = ['output', 'error'] as const;
const CODE_BY_CAUSE = { request: 'batch_cancelled', budget: 'budget_exhausted', fault: 'batch_fault' };

/** A view of an ended batch's rows. Nothing of it is stored but its size, and whether it was deleted. */
export interface ResultFile {
  id: string;
  kind: ResultKind;
  batch: BatchRecord;
}

export async function readResultFile(
  store: Store,
  id: string,
  sees: string | undefined,
): Promise<ResultFile | undefined> {
  const batch = await readAccepted(store, batchIdOf(id), sees);
  return batch && (await filesOf(store, batch)).find((file) => file.id === id);
}

/** Newest first. */
export async function* listResultFiles(
  store: Store,
  sees: string | undefined,
  after?: string,
): AsyncGenerator<ResultFile> {
  const afterBatch = after && batchIdOf(after);
  const sibling = after?.endsWith('-output') && (await readResultFile(store, after.replace(/output$/, 'error'), sees));
  if (sibling) yield sibling;
  for await (const batch of listAccepted(store, sees, afterBatch)) yield* await filesOf(store, batch);
}

/** In input order, a page of lines at a time. */
export async function* resultLines(store: Store, { batch, kind }: ResultFile): AsyncGenerator<string> {
  for await (const rows of readRows(store, batch)) {
    const wanted = rows.filter((row) => hasAnswer(row) === (kind === 'output'));
    for (const portion of await portions(store, wanted, (row) => keys.spec(row.id))) {
      const jobs = await describeJobs(store, portion);
      yield* await Promise.all(jobs.map(async (job) => `${stringifyJson(await lineOf(store, batch, job))}\n`));
    }
  }
}

/** Measuring takes a pass over the rows, so it is done once. */
export async function resultBytes(store: Store, file: ResultFile, keepMs: number): Promise<number> {
  const known = await store.redis.get(noteKey(file, 'bytes'));
  if (known) return Number(known);
  let bytes = 0;
  for await (const line of resultLines(store, file)) bytes += Buffer.byteLength(line);
  await store.redis.set(noteKey(file, 'bytes'), bytes, 'PX', keepMs);
  return bytes;
}

/** The results themselves stay with their batch. */
export async function hideResultFile(store: Store, file: ResultFile, keepMs: number): Promise<void> {
  await store.redis.set(noteKey(file, 'deleted'), 1, 'PX', keepMs);
}

async function filesOf(store: Store, batch: BatchRecord): Promise<ResultFile[]> {
  const files = KINDS_BY_ID.flatMap((kind) => {
    const id = resultFileId(batch, kind);
    return id ? { id, kind, batch } : [];
  });
  const deleted = await Promise.all(files.map((file) => store.redis.exists(noteKey(file, 'deleted'))));
  return files.filter((_, i) => !deleted[i]);
}

async function lineOf(store: Store, { cancel_cause }: BatchRecord, job: Job): Promise<object> {
  const line = { id: job.id.replace('job_', 'batch_req_'), custom_id: job.custom_id };
  if (hasAnswer(job)) {
    const response = { status_code: 200, request_id: job.id, body: await completionOf(store, job) };
    return { ...line, response, error: null };
  }
  const code = cancel_cause ? CODE_BY_CAUSE[cancel_cause] : 'cancelled';
  return { ...line, response: null, error: job.error ?? { code, message: job.detail } };
}

function batchIdOf(fileId: string): string {
  return `batch_${fileId.split('-')[1]}`;
}

/** A batch whose rows are retried ends again, with other results. */
function noteKey({ id, batch }: ResultFile, note: 'bytes' | 'deleted'): string {
  return `${OPENAI_PREFIX}${note}:${id}:${batch.finished_at}`;
}
