import { parseJson } from '../../domain/json.js';
import type { Entry, ReplyEntry } from '../../domain/log.js';
import { outputOfReply } from '../../domain/output.js';
import { hasEnded } from '../../domain/status.js';
import type { JobRecord } from '../../store/records.js';
import type { Stores } from '../stores.js';

export const LOG_PAGE = 100;
const LOG_TAIL = 8;

type Logged = Pick<JobRecord, 'id' | 'logged'>;

/** A job's log as of its record, from entry `from` on. The start of it may be in the archive, and the end in Redis. */
export async function readLog({ store, archive }: Stores, job: Logged, from = 0, count = Infinity): Promise<Entry[]> {
  const to = Math.min(job.logged ?? 0, from + count);
  const tail = await store.read.logTail(job.id, from, to);
  const start = to - tail.length > from ? await archive.logs.read(job.id, from, to - tail.length) : [];
  return [...start, ...tail].map((entry) => parseJson(entry));
}

/**
 * A worker stores the output of a job that it ends. One that waits, or was cancelled, has only its last reply.
 * `lastEntry` saves reading that.
 */
export async function readOutput(stores: Stores, job: JobRecord, lastEntry?: string): Promise<unknown> {
  const { status, turns, logged = 0 } = job;
  if (status === 'waiting' || status === 'cancelled') {
    const reply = turns ? await readLastReply(stores, job) : undefined;
    return reply ? outputOfReply(reply.message) : null;
  }
  if (!hasEnded(status) || logged === 0) return null;
  const last = lastEntry ? parseJson<Entry>(lastEntry) : (await readLog(stores, job, logged - 1))[0];
  return last?.type === 'job.finished' ? last.output : null;
}

/** Reads from the end, so that a job of 1,000 turns costs no more than one of two. A retry leaves no earlier reply. */
export async function readLastReply(stores: Stores, job: Logged): Promise<ReplyEntry | undefined> {
  for (let end = job.logged ?? 0; end > 0; end -= LOG_TAIL) {
    const page = await readLog(stores, { id: job.id, logged: end }, Math.max(0, end - LOG_TAIL));
    for (const entry of page.reverse()) {
      if (entry.type === 'model.reply') return entry;
      if (entry.type === 'job.continued' && entry.afresh) return undefined;
    }
  }
  return undefined;
}
