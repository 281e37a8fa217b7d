import type { ChainableCommander, Redis } from 'ioredis';
import { Unpackr } from 'msgpackr';
import { SHARE_FOR_NEW_WORK } from './faults.js';
import { keys } from './keys.js';
import type { JobRecord } from './records.js';

export const unpackr = new Unpackr({ int64AsType: 'number', useRecords: false });

/** Entries can be 100 KB each, and no one command should hold Redis up. */
const LOG_PAGE = 100;

export function unpackRecord<Kind>(id: string, packed: Buffer | null | undefined): Kind | undefined {
  return packed ? Object.assign(unpackr.unpack(packed), { id }) : undefined;
}

/** ioredis returns the errors of a pipeline's commands instead of throwing them. */
export async function repliesOf(commands: ChainableCommander): Promise<unknown[]> {
  return ((await commands.exec()) ?? []).map(([error, reply]) => {
    if (error) throw error;
    return reply;
  });
}

/**
 * Reads what is in Redis. Work that is not there may be in the archive.
 * No reading uses MULTI, which a full Redis refuses, and it is by being read that work leaves.
 */
export class Reader {
  constructor(private readonly redis: Redis) {}

  async record<Kind>(id: string): Promise<Kind | undefined> {
    return (await this.records<Kind>([id]))[0];
  }

  async records<Kind>(ids: readonly string[]): Promise<(Kind | undefined)[]> {
    if (ids.length === 0) return [];
    const packed = await this.redis.mgetBuffer(ids.map(keys.record));
    return ids.map((id, i) => unpackRecord<Kind>(id, packed[i]));
  }

  /** Records with their specs, as of one moment. Ended work that the archive has may be left with its record alone. */
  async jobs(ids: readonly string[]): Promise<{ record?: JobRecord; spec?: string }[]> {
    if (ids.length === 0) return [];
    const found = await this.redis.mgetBuffer(ids.flatMap((id) => [keys.record(id), keys.spec(id)]));
    return ids.map((id, i) => ({ record: unpackRecord(id, found[2 * i]), spec: found[2 * i + 1]?.toString() }));
  }

  async batchText(id: string, name: 'spec' | 'about'): Promise<string | undefined> {
    return (await this.redis.get(keys[name](id))) ?? undefined;
  }

  /** The last of a log's entries from `from` up to `to`: as many of them as Redis still has. */
  async logTail(jobId: string, from: number, to: number): Promise<string[]> {
    const tail: string[] = [];
    for (let [end, knownStart] = [to, 0]; end > Math.max(from, knownStart); ) {
      const first = Math.max(from, knownStart, end - LOG_PAGE);
      const [page, record] = await Promise.all([
        this.redis.lrange(keys.log(jobId), first - knownStart, end - 1 - knownStart),
        this.record<JobRecord>(jobId),
      ]);
      if (!record) break;
      // The page is the one that was meant only if the list, afterwards, still begins where it was thought to.
      if ((record.log_start ?? 0) !== knownStart) knownStart = record.log_start ?? 0;
      else {
        tail.unshift(...page);
        end = first;
      }
    }
    return tail;
  }

  /** The jobs that have some of their log here, in pages. It walks every key, so it is for emergencies. */
  async *jobsWithLogs(): AsyncGenerator<string[]> {
    const [before = '', after = ''] = keys.log('*').split('*');
    for await (const found of this.redis.scanStream({ match: keys.log('*'), count: 1000 }))
      yield found.map((key: string) => key.slice(before.length, -after.length));
  }

  async openBatchIds(): Promise<string[]> {
    return (await this.redis.smembers(keys.openBatches)).sort();
  }

  openRowIds(batchId: string): Promise<string[]> {
    return this.redis.smembers(keys.openRows(batchId));
  }

  cancellingBatchIds(): Promise<string[]> {
    return this.redis.srandmember(keys.cancelling, 10);
  }

  modelIds(): Promise<string[]> {
    return this.redis.smembers(keys.models);
  }

  workersHeardSince(time: number): Promise<number> {
    return this.redis.zcount(keys.workers, time, '+inf');
  }

  async hasRoomForNewWork(): Promise<boolean> {
    return (await this.memoryShare()) < SHARE_FOR_NEW_WORK;
  }

  /** How much of its `maxmemory` Redis uses, from 0 to about 1. It is 0 where there is no limit. */
  async memoryShare(): Promise<number> {
    const info = await this.redis.info('memory');
    const [used = 0, uncounted = 0, most = 0] = ['used_memory', 'mem_not_counted_for_evict', 'maxmemory'].map((name) =>
      Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)?.[1] ?? 0),
    );
    return most > 0 ? (used - uncounted) / most : 0;
  }

  async format(): Promise<number | undefined> {
    return Number(await this.redis.get(keys.format)) || undefined;
  }
}
