import type { Queue } from 'bullmq';
import type { Redis } from 'ioredis';
import { bullmq } from '../bullmq.js';
import { keys, QUEUE_PREFIX } from '../store/keys.js';
import type { Store } from '../store/store.js';

export const JOB_QUEUE = 'jobs';

/** A queue entry only names a job. Everything about the job is in the store. */
export interface QueueEntry {
  id: string;
  wake: number;
}

export type NextPass = 'now' | 'soon' | 'later';

/**
 * Moves jobs that the store has marked as due into BullMQ. Our scripts never write BullMQ's keys, so this is a step
 * of its own; if it is cut short, any process's next pass finishes it.
 */
export class Dispatcher {
  readonly queue: Queue<QueueEntry>;
  private current: Promise<unknown> = Promise.resolve();
  private next: Promise<NextPass> | undefined;
  private appetite = 0;

  constructor(
    private readonly store: Store,
    connection: Redis,
  ) {
    this.queue = new bullmq.Queue(JOB_QUEUE, {
      connection,
      prefix: QUEUE_PREFIX,
      streams: { events: { maxLen: 100 } },
      // A run only throws when it could not reach the store. The store counts its tries.
      defaultJobOptions: { attempts: 1e6, backoff: 1000 },
    });
    // The connection reports its own outages.
    this.queue.on('error', () => {});
  }

  /**
   * Makes a pass that starts after this call. Callers that arrive together share one.
   * `appetite` is how many rows the calling worker is about to start.
   */
  dispatch(appetite = 0): Promise<NextPass> {
    this.appetite = appetite;
    this.next ??= this.current.then(() => {
      this.next = undefined;
      return this.pass();
    });
    this.current = this.next.catch(() => {});
    return this.next;
  }

  private async pass(): Promise<NextPass> {
    const reply = await this.store.run('dispatch', {
      rows_queue: this.queue.toKey('prioritized'),
      appetite: this.appetite,
    });
    const [next, ...due] = reply as [NextPass, ...string[]];
    if (due.length === 0) return next;
    await this.queue.addBulk(
      due.map((member) => {
        const [priority, id, wake] = member.split(/[:-]/) as [string, string, string];
        return {
          name: 'job',
          data: { id, wake: Number(wake) },
          opts: { jobId: `${id}-${wake}`, priority: Number(priority) },
        };
      }),
    );
    await this.store.redis.zrem(keys.due, due);
    return next;
  }
}
