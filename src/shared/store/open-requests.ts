import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { channels, keys } from './keys.js';
import { repliesOf } from './reader.js';

/** Longer than any client waits for an answer. */
const KEEP_SECONDS = 24 * 3600;
/** Long enough for a live API whose connection was cut to listen again. */
const RECONNECT_MS = 1500;

/**
 * Notes which API waits for which job on a client's behalf, by the fingerprint of the request.
 * Each API listens on a channel of its own, which falls silent when its process ends.
 */
export class OpenRequests {
  private readonly apiId = randomUUID();

  constructor(
    private readonly redis: Redis,
    subscriber: Redis,
  ) {
    subscriber.subscribe(channels.api(this.apiId)).catch(() => {});
  }

  async open(fingerprint: string, jobId: string): Promise<void> {
    const key = keys.requests(fingerprint);
    await repliesOf(this.redis.pipeline().zadd(key, 0, `${this.apiId} ${jobId}`).expire(key, KEEP_SECONDS));
  }

  async close(fingerprint: string, jobId: string): Promise<void> {
    await this.redis.zrem(keys.requests(fingerprint), `${this.apiId} ${jobId}`);
  }

  /** The jobs of such requests whose API has died. Each is given to one taker only. */
  async *takeAbandoned(fingerprint: string): AsyncGenerator<string> {
    const key = keys.requests(fingerprint);
    for (let from = '-', deadApi = ''; ; ) {
      const [note] = await this.redis.zrangebylex(key, from, '+', 'LIMIT', 0, 1);
      if (!note) return;
      const [apiId = '', jobId = ''] = note.split(' ');
      if (apiId === deadApi || (await this.hasDied(apiId))) {
        deadApi = apiId;
        if (await this.redis.zrem(key, note)) yield jobId;
      } else {
        // Notes sort by API, so all of a live one's are passed over in one step.
        from = `(${apiId}~`;
      }
    }
  }

  private async hasDied(apiId: string): Promise<boolean> {
    if (apiId === this.apiId || (await this.listens(apiId))) return false;
    await sleep(RECONNECT_MS);
    return !(await this.listens(apiId));
  }

  private async listens(apiId: string): Promise<boolean> {
    const [, listeners] = (await this.redis.pubsub('NUMSUB', channels.api(apiId))) as [string, number];
    return listeners > 0;
  }
}
