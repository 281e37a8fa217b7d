import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { channels, keys } from './keys.js';
import { repliesOf } from './reader.js';

/** Longer than any client waits for an answer. */
const KEEP_SECONDS = 24 * 3600;

/**
 * Notes which API waits for which job on a client's behalf, by the fingerprint of the request.
 * Each API listens on a channel of its own, so Redis knows at once when one has died.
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
    for (let from = '-'; ; ) {
      const [note] = await this.redis.zrangebylex(key, from, '+', 'LIMIT', 0, 1);
      if (!note) return;
      const [apiId = '', jobId = ''] = note.split(' ');
      // Notes sort by API, so all of a live one's are passed over in one step.
      if (await this.isAlive(apiId)) from = `(${apiId}~`;
      else if (await this.redis.zrem(key, note)) yield jobId;
    }
  }

  private async isAlive(apiId: string): Promise<boolean> {
    if (apiId === this.apiId) return true;
    const [, listeners] = (await this.redis.pubsub('NUMSUB', channels.api(apiId))) as [string, number];
    return listeners > 0;
  }
}
