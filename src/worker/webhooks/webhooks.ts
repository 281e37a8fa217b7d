import type { Job, JobsOptions } from 'bullmq';
import type { Redis } from 'ioredis';
import { bullmq } from '../../shared/bullmq.js';
import type { Config } from '../../shared/config/config.js';
import type { Log } from '../../shared/log.js';
import { WebhookSender } from './sender.js';

export const WEBHOOK_QUEUE = 'webhooks';

const HOUR_MS = 3_600_000;
const RETRY_FOR_MS = 24 * HOUR_MS;
const CONCURRENCY = 256;
/** A slow receiver can fill only this many of a worker's slots. */
const MAX_IN_FLIGHT_PER_RECEIVER = 16;
/** Hooks that find their receiver busy come back one by one, so that a long backlog does not spin through Redis. */
const BUSY_SPACING_MS = 5;

const ENTRY_OPTIONS: JobsOptions = {
  // Age ends the retries, not their number.
  attempts: Number.MAX_SAFE_INTEGER,
  backoff: { type: 'custom' },
  stackTraceLimit: 1,
  // While a delivered entry is kept, enqueueing its id again does nothing.
  removeOnComplete: { age: 3600, count: 10_000 },
  removeOnFail: { age: 7 * 24 * 3600, count: 1000 },
};

export interface Hook {
  /** The same for every attempt, so that a receiver can tell a repeat. */
  id: string;
  url: string;
  type: string;
  timestamp: string;
  data: unknown;
}

export interface Webhooks {
  enqueue(hooks: Hook[]): Promise<void>;
  /** Waits for the attempts in flight. The connection stays open. */
  close(): Promise<void>;
}

interface Setup {
  config: Pick<Config, 'webhooks'>;
  connection: Redis;
  prefix: string;
  log: Log;
}

type Entry = Omit<Hook, 'id'>;

export function startWebhooks({ config, connection, prefix, log }: Setup): Webhooks {
  const { secret, allow_hosts } = config.webhooks;
  // A worker that cannot sign leaves delivery to those that can.
  const sender = secret ? new WebhookSender(secret, allow_hosts) : undefined;
  const queue = new bullmq.Queue<Entry>(WEBHOOK_QUEUE, { connection, prefix, defaultJobOptions: ENTRY_OPTIONS });
  const worker =
    sender &&
    new bullmq.Worker<Entry>(WEBHOOK_QUEUE, deliverWith(sender, log), {
      connection,
      prefix,
      concurrency: CONCURRENCY,
      // BullMQ's defaults would leave a killed worker's hooks for a minute, and drop them after a second kill.
      lockDuration: 5000,
      stalledInterval: 2000,
      maxStalledCount: 1000,
      settings: { backoffStrategy: retryDelayMs },
    });
  const onError = (error: Error): void => log.debug({ err: error }, 'The webhook queue lost Redis.');
  queue.on('error', onError);
  worker?.on('error', onError);

  return {
    async enqueue(hooks) {
      await queue.addBulk(hooks.map(({ id, ...data }) => ({ name: data.type, data, opts: { jobId: id } })));
    },
    async close() {
      await worker?.close(connection.status !== 'ready');
      await Promise.all([queue.close(), sender?.close()]);
    },
  };
}

/** About 1 s, doubling up to an hour. */
function retryDelayMs(attemptsMade: number): number {
  return Math.round(Math.min(1000 * 2 ** (attemptsMade - 1), HOUR_MS) * (0.75 + Math.random() / 2));
}

function deliverWith(sender: WebhookSender, log: Log): (job: Job<Entry>, token?: string) => Promise<void> {
  const receivers = new Map<string, { inFlight: number; busyUntilMs: number }>();

  return async (job, token) => {
    const { url: address, ...payload } = job.data;
    const url = new URL(address);
    const receiver = receivers.get(url.origin) ?? { inFlight: 0, busyUntilMs: 0 };
    if (receiver.inFlight >= MAX_IN_FLIGHT_PER_RECEIVER) {
      receiver.busyUntilMs = Math.max(receiver.busyUntilMs, Date.now() + 250) + BUSY_SPACING_MS;
      await job.moveToDelayed(receiver.busyUntilMs, token);
      throw new bullmq.DelayedError();
    }

    receivers.set(url.origin, receiver);
    receiver.inFlight++;
    const delivery = await sender.send(job.id as string, url, JSON.stringify(payload));
    if (--receiver.inFlight === 0) receivers.delete(url.origin);

    if (delivery.kind === 'delivered') return;
    if (delivery.kind === 'failed' && Date.now() - job.timestamp < RETRY_FOR_MS) throw new Error(delivery.reason);
    // The path and query are left out, as they often hold a token.
    log.warn({ webhook_id: job.id, receiver: url.origin }, `Gave up on a webhook. ${delivery.reason}`);
    throw new bullmq.UnrecoverableError(delivery.reason);
  };
}
