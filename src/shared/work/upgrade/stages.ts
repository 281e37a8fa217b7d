import type { StoredHook } from '../../archive/outbox.js';
import type { Portion } from '../../archive/upgrade.js';
import type { Batch } from '../../domain/batch.js';
import { DAY_MS } from '../../domain/days.js';
import type { Job } from '../../domain/job.js';
import { parseJson } from '../../domain/json.js';
import type { OldBatch } from '../../store/format-1/records.js';
import { describeBatch, shownBatch } from '../read/describe.js';
import { showWholeJob } from '../read/read-jobs.js';
import { readAbout, specUnpacker } from '../specs.js';
import { moveBatch } from './batches.js';
import { portionOf, readJobs } from './jobs.js';
import type { Move } from './move.js';
import { moveAccounts } from './spend.js';

type ObjectRow = Required<Portion>['objects'][number];

const CHUNKS_AT_A_TIME = 64;
const EVENTS_AT_A_TIME = 50;

export const STAGES: ((move: Move) => AsyncGenerator<Portion>)[] = [
  moveWork,
  moveAccounts,
  moveFiles,
  moveOpenAiNotes,
  moveEvents,
  moveQueuedWebhooks,
];

async function* moveWork(move: Move): AsyncGenerator<Portion> {
  const { old, progress } = move;
  for (let ids = await old.workAfter(progress.after); ids.length > 0; ids = await old.workAfter(progress.after)) {
    const batchAt = ids.findIndex((id) => id.startsWith('batch_'));
    const next = batchAt < 0 ? ids : ids.slice(0, Math.max(batchAt, 1));
    if (batchAt === 0) for (const batch of await old.records<OldBatch>(next)) yield* moveBatch(move, batch);
    else {
      for await (const jobs of readJobs(move, next)) {
        progress.after = jobs.at(-1)?.record.id ?? progress.after;
        progress.jobs += jobs.length;
        yield portionOf(move, jobs);
      }
    }
    progress.after = next.at(-1);
  }
}

async function* moveFiles({ old, progress }: Move): AsyncGenerator<Portion> {
  for (let ids = await old.filesAfter(progress.after); ids.length > 0; ids = await old.filesAfter(progress.after)) {
    for (const id of ids) {
      const data = await old.fileDescription(id);
      const { owner = null, chunks = 0, expiresAt: expires_at } = JSON.parse(data ?? '{}');
      for (let from = progress.chunks ?? 0; from < chunks; from += CHUNKS_AT_A_TIME) {
        const numbers = Array.from({ length: Math.min(CHUNKS_AT_A_TIME, chunks - from) }, (_, i) => from + i);
        const found = await old.fileChunks(id, numbers);
        progress.chunks = from + numbers.length;
        // A chunk is only missing once its file has expired.
        yield {
          fileParts: found.flatMap((bytes, i) => (bytes ? { file_id: id, number: from + i, expires_at, bytes } : [])),
        };
      }
      [progress.after, progress.chunks] = [id, undefined];
      yield { objects: data ? [{ kind: 'file', id, owner, expires_at, data }] : [] };
    }
  }
}

/** These are few, and writing one twice does no harm. The sizes of result files are left, to be measured again. */
async function* moveOpenAiNotes({ old, retentionDays }: Move): AsyncGenerator<Portion> {
  for await (const found of old.expiring('failed-batches:item'))
    yield { objects: found.map(({ value, expiresAt }) => objectRow('failed-batch', JSON.parse(value), expiresAt)) };
  for await (const found of old.expiring('last-try'))
    yield {
      objects: found.map(({ name, value, expiresAt }) => objectRow('last-try', { id: name, key: value }, expiresAt)),
    };
  // Results may now be kept for longer, and a deleted file must not come back.
  const afterResults = Math.ceil(Date.now() + retentionDays * DAY_MS);
  for await (const found of old.expiring('deleted'))
    yield { objects: found.map(({ name }) => objectRow('deleted-result', { id: name }, afterResults)) };
}

function objectRow(kind: string, item: { id: string; owner?: string; key?: string }, expires_at: number): ObjectRow {
  return { kind, id: item.id, owner: item.owner ?? null, expires_at, data: JSON.stringify(item) };
}

/** As in format 1, a webhook tells of its work as that is now. It keeps its id, in case it had been queued as well. */
async function* moveEvents(move: Move): AsyncGenerator<Portion> {
  const { old, progress } = move;
  for (;;) {
    const events = await old.eventsAfter(progress.after, EVENTS_AT_A_TIME);
    if (events.length === 0) return;
    const hooks: StoredHook[] = [];
    for (const { id, work, type, at } of events) {
      const data = await describeMoved(move, work);
      if (data?.webhook_url)
        hooks.push({ id: `msg_${id}`, url: data.webhook_url, type, timestamp: new Date(at).toISOString(), data });
    }
    progress.after = events.at(-1)?.id;
    yield { hooks };
  }
}

/** Writing one twice does no harm. */
async function* moveQueuedWebhooks({ old }: Move): AsyncGenerator<Portion> {
  for await (const entries of old.queuedWebhooks())
    yield { hooks: entries.map(({ id, data }) => ({ id, ...parseJson<Omit<StoredHook, 'id'>>(data) })) };
}

async function describeMoved(move: Move, id: string): Promise<Job | Batch | undefined> {
  const [job] = await move.archive.jobs.read([id]);
  if (job) {
    const spec = await specUnpacker(move)(job.record, job.spec);
    return showWholeJob(move, { record: job.record, spec, output: parseJson(job.output) });
  }
  const [[batch], about] = await Promise.all([move.archive.batches.records([id]), readAbout(move, id)]);
  return batch && about && describeBatch(shownBatch(batch, undefined), about);
}
