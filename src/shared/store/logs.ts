import { parseJson } from '../domain/json.js';
import type { Entry, ReplyEntry } from '../domain/log.js';
import { textOf } from '../domain/messages.js';
import { hasEnded } from '../domain/status.js';
import { keys } from './keys.js';
import type { JobRecord } from './records.js';
import type { Store } from './store.js';

/** Entries can be 100 KB each, and no one command should hold Redis up. */
export const LOG_PAGE = 100;
const LOG_TAIL = 8;

export async function readLogPage(store: Store, jobId: string, from: number, count = LOG_PAGE): Promise<Entry[]> {
  return (await store.redis.lrange(keys.log(jobId), from, from + count - 1)).map((entry) => parseJson(entry));
}

export async function readLog(store: Store, jobId: string, length = Number.POSITIVE_INFINITY): Promise<Entry[]> {
  const log: Entry[] = [];
  for (;;) {
    const page = await readLogPage(store, jobId, log.length, Math.min(LOG_PAGE, length - log.length));
    log.push(...page);
    if (page.length < LOG_PAGE || log.length >= length) return log;
  }
}

/** A worker stores the output of a job that it ends. One that waits, or was cancelled, has only its last reply. */
export async function readOutput(store: Store, { id, status, turns }: JobRecord): Promise<unknown> {
  if (status === 'waiting' || status === 'cancelled') {
    const reply = turns ? await readLastReply(store, id) : undefined;
    return reply ? textOf(reply.message) : null;
  }
  if (!hasEnded(status)) return null;
  const last: Entry | null = parseJson((await store.redis.lindex(keys.log(id), -1)) ?? 'null');
  return last?.type === 'job.finished' ? last.output : null;
}

/** Reads from the end, so that a job of 1,000 turns costs no more than one of two. A retry leaves no earlier reply. */
export async function readLastReply({ redis }: Store, jobId: string): Promise<ReplyEntry | undefined> {
  for (let end = -1; ; end -= LOG_TAIL) {
    const page = await redis.lrange(keys.log(jobId), end - LOG_TAIL + 1, end);
    for (const entry of page.map((json): Entry => parseJson(json)).reverse()) {
      if (entry.type === 'model.reply') return entry;
      if (entry.type === 'job.continued' && entry.afresh) return undefined;
    }
    if (page.length < LOG_TAIL) return undefined;
  }
}
