import type { ChainableCommander, Redis } from 'ioredis';
import { Unpackr } from 'msgpackr';
import { keys } from './keys.js';
import type { JobRecord } from './records.js';

export const unpackr = new Unpackr({ int64AsType: 'number', useRecords: false });

/** Entries can be 100 KB each, and no one command should hold Redis up. */
const LOG_PAGE = 100;

export function unpackRecord<Kind>(id: string, packed: Buffer | null | undefined): Kind | undefined {
  return packed ? ({ ...unpackr.unpack(packed), id } as Kind) : undefined;
}

/** ioredis returns the errors of a transaction's commands, or wraps them, instead of throwing them. */
export async function repliesOf(commands: ChainableCommander): Promise<unknown[]> {
  const replies = await commands.exec().catch((error) => Promise.reject(error.previousErrors?.[0] ?? error));
  return (replies ?? []).map(([error, reply]) => {
    if (error) throw error;
    return reply;
  });
}

/** Reads what is in Redis. Work that is not there may be in the archive. */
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
      const [packed, page] = await repliesOf(
        this.redis
          .multi()
          .getBuffer(keys.record(jobId))
          .lrange(keys.log(jobId), first - knownStart, end - 1 - knownStart),
      );
      const record = unpackRecord<JobRecord>(jobId, packed as Buffer | null);
      if (!record) break;
      // The page is the one that was meant only if the list began where it was thought to.
      if ((record.log_start ?? 0) !== knownStart) knownStart = record.log_start ?? 0;
      else {
        tail.unshift(...(page as string[]));
        end = first;
      }
    }
    return tail;
  }

  backlogLength(batchId: string): Promise<number> {
    return this.redis.zcard(keys.backlog(batchId));
  }

  async openBatchIds(): Promise<string[]> {
    return (await this.redis.smembers(keys.openBatches)).sort();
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

  /** How much of its `maxmemory` Redis uses, from 0 to about 1. It is 0 where there is no limit. */
  async memoryShare(): Promise<number> {
    const info = await this.redis.info('memory');
    const [used = 0, most = 0] = ['used_memory', 'maxmemory'].map((name) =>
      Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)?.[1]),
    );
    return most > 0 ? used / most : 0;
  }

  async format(): Promise<number | undefined> {
    return Number(await this.redis.get(keys.format)) || undefined;
  }
}
