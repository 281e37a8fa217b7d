import type { Redis } from 'ioredis';
import { QUEUE_PREFIX } from '../connect.js';
import { channels, keys, PREFIX } from '../keys.js';
import { repliesOf, unpackRecord } from '../reader.js';
import { MOVED_INDEX } from './handover.js';
import type { Expiring, OldEvent, OldStanding } from './records.js';

const PAGE = 500;
const OPENAI = `${PREFIX}openai:`;

/** Reads format 1, and changes nothing. It uses no transaction, which a full Redis would refuse. */
export class OldReader {
  constructor(private readonly redis: Redis) {}

  /** A page of the batches, single jobs and sub-agents that are younger than `after`, oldest first. */
  async workAfter(after: string | undefined): Promise<string[]> {
    const members = await this.page(MOVED_INDEX, after?.replace(/^(\w+?)_(.+)/, '$2:$1'));
    return members.map((member) => member.replace(/(.+):(.+)/, '$2_$1'));
  }

  /** Leaves out those that do not exist. */
  async records<Kind>(ids: readonly string[]): Promise<Kind[]> {
    if (ids.length === 0) return [];
    const packed = await this.redis.mgetBuffer(ids.map(keys.record));
    return ids.flatMap((id, i) => unpackRecord<Kind>(id, packed[i]) ?? []);
  }

  async sizes(jobIds: readonly string[]): Promise<{ id: string; specBytes: number; entries: number }[]> {
    const commands = this.redis.pipeline();
    for (const id of jobIds) commands.strlen(keys.spec(id)).llen(keys.log(id));
    const sizes = (await repliesOf(commands)) as number[];
    return jobIds.map((id, i) => ({ id, specBytes: sizes[2 * i] ?? 0, entries: sizes[2 * i + 1] ?? 0 }));
  }

  async contents(jobIds: readonly string[]): Promise<{ spec: string; log: Buffer[] }[]> {
    const commands = this.redis.pipeline();
    for (const id of jobIds) commands.get(keys.spec(id)).lrangeBuffer(keys.log(id), 0, -1);
    const found = await repliesOf(commands);
    return jobIds.map((_, i) => ({ spec: found[2 * i] as string, log: found[2 * i + 1] as Buffer[] }));
  }

  async batchTexts(id: string): Promise<{ spec: string; about: string }> {
    const [spec, about] = (await this.redis.mget(keys.spec(id), keys.about(id))) as [string, string];
    return { spec, about };
  }

  /** The two facts of a job or batch that were kept outside its record. */
  async notesOn(work: { id: string; status: string; idempotency?: string }): Promise<{
    idle_since: number | undefined;
    fingerprint: string | undefined;
  }> {
    const [idleSince, fingerprint] = await Promise.all([
      ['waiting', 'paused'].includes(work.status) && this.redis.zscore(`${PREFIX}idle`, work.id),
      work.idempotency && this.redis.hget(`${PREFIX}idempotency:${work.idempotency}`, 'fingerprint'),
    ]);
    return { idle_since: Number(idleSince) || undefined, fingerprint: fingerprint ?? undefined };
  }

  /** The keys, and then the pool. */
  async standingAccounts(): Promise<OldStanding[]> {
    const ids = new Set<string>();
    for await (const names of this.scan(`${PREFIX}key:`))
      for (const name of names) if (!name.includes(':')) ids.add(`key:${name}`);
    return this.records([...ids, 'pool']);
  }

  /** The accounts whose paused jobs were due to go on. */
  releasing(): Promise<string[]> {
    return this.redis.zrangebyscore(`${PREFIX}gates`, 0, Date.now());
  }

  /** A page of the uploaded files that are younger than `after`, oldest first. */
  filesAfter(after: string | undefined): Promise<string[]> {
    return this.page(`${OPENAI}files:index:`, after);
  }

  fileDescription(id: string): Promise<string | null> {
    return this.redis.get(`${OPENAI}files:item:${id}`);
  }

  fileChunks(id: string, numbers: readonly number[]): Promise<(Buffer | null)[]> {
    return this.redis.hmgetBuffer(`${OPENAI}content:${id}`, ...numbers.map(String));
  }

  /** In no order, and one may come twice. */
  async *expiring(kind: 'failed-batches:item' | 'deleted' | 'last-try'): AsyncGenerator<Expiring[]> {
    const start = `${OPENAI}${kind}:`;
    for await (const names of this.scan(start)) {
      const found = names.map(async (name): Promise<Expiring[]> => {
        const [value, leftMs] = await Promise.all([this.redis.get(start + name), this.redis.pttl(start + name)]);
        return value === null ? [] : [{ name, value, expiresAt: Date.now() + leftMs }];
      });
      yield (await Promise.all(found)).flat();
    }
  }

  async eventsAfter(after: string | undefined, count: number): Promise<OldEvent[]> {
    const events = await this.redis.xrange(`${PREFIX}outbox`, after ? `(${after}` : '-', '+', 'COUNT', count);
    return events.map(([id, [, work = '', , type = '', , at]]) => ({ id, work, type, at: Number(at) }));
  }

  /** The entries of BullMQ's that had attempts left, each with its JSON. In no order, and one may come twice. */
  async *queuedWebhooks(): AsyncGenerator<{ id: string; data: string }[]> {
    const start = `${QUEUE_PREFIX}:webhooks:msg_`;
    for await (const names of this.scan(start)) {
      // A name with a colon is an entry's lock.
      const found = names
        .filter((name) => !name.includes(':'))
        .map(async (name) => {
          const [data, finishedOn] = await this.redis.hmget(start + name, 'data', 'finishedOn');
          return data && !finishedOn ? [{ id: `msg_${name}`, data }] : [];
        });
      yield (await Promise.all(found)).flat();
    }
  }

  /** A worker listens for aborts for as long as it runs. Channels span a server's databases, so it must be listed too. */
  async hasWorker(): Promise<boolean> {
    const [, listeners] = (await this.redis.pubsub('NUMSUB', channels.abort)) as [string, number];
    return listeners > 0 && (await this.redis.zcard(keys.workers)) > 0;
  }

  private page(index: string, after: string | undefined): Promise<string[]> {
    return this.redis.zrangebylex(index, after ? `(${after}` : '-', '+', 'LIMIT', 0, PAGE);
  }

  /** What follows `start` in the keys that begin with it. */
  private async *scan(start: string): AsyncGenerator<string[]> {
    for await (const found of this.redis.scanStream({ match: `${start}*`, count: 2000 }))
      if (found.length > 0) yield (found as string[]).map((key) => key.slice(start.length));
  }
}
