import type { Redis } from 'ioredis';

const LONGEST_PAUSE_MS = 24 * 3_600_000;

/** Until when each target is to be spared, as its receiver asked. All workers share these. */
export class Pauses {
  constructor(
    private readonly redis: Redis,
    private readonly key: string,
  ) {}

  /** When each one's pause ends, in milliseconds. That is in the past for a target that has none. */
  async ends(targets: string[]): Promise<number[]> {
    return (await this.redis.zmscore(this.key, targets)).map(Number);
  }

  /** It never shortens a pause. */
  async begin(target: string, forMs: number): Promise<void> {
    const now = Date.now();
    await this.redis
      .multi()
      .zremrangebyscore(this.key, 0, now)
      .zadd(this.key, 'GT', now + Math.min(forMs, LONGEST_PAUSE_MS), target)
      .pexpire(this.key, LONGEST_PAUSE_MS)
      .exec();
  }
}
