import type { Entry } from '../domain/log.js';
import { keys } from './keys.js';
import type { Store } from './store.js';

/** Entries can be 100 KB each, and no one command should hold Redis up. */
export const LOG_PAGE = 100;

export async function readLogPage(store: Store, jobId: string, from: number, count = LOG_PAGE): Promise<Entry[]> {
  return (await store.redis.lrange(keys.log(jobId), from, from + count - 1)).map((entry) => JSON.parse(entry));
}

export async function readLog(store: Store, jobId: string, length = Number.POSITIVE_INFINITY): Promise<Entry[]> {
  const log: Entry[] = [];
  for (;;) {
    const page = await readLogPage(store, jobId, log.length, Math.min(LOG_PAGE, length - log.length));
    log.push(...page);
    if (page.length < LOG_PAGE || log.length >= length) return log;
  }
}

export async function readOutput(store: Store, jobId: string): Promise<unknown> {
  const last: Entry | null = JSON.parse((await store.redis.lindex(keys.log(jobId), -1)) ?? 'null');
  return last?.type === 'job.finished' ? last.output : null;
}
