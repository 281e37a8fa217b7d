import { type JobsOptions, Queue, Worker } from 'bullmq';
import type { Outbox } from '../../shared/archive/outbox.js';
import type { Config } from '../../shared/config/config.js';
import type { Log } from '../../shared/log.js';
import type { Connection } from '../../shared/store/connect.js';
import { Pauses } from '../../shared/store/webhook-pauses.js';
import { Courier, type Entry, retryDelayMs } from './courier.js';
import { WebhookSender } from './sender.js';

const WEBHOOK_QUEUE = 'webhooks';

const CONCURRENCY = 256;
const QUEUED_AT_A_TIME = 200;
/** In case Redis has lost the entry, as a replica can. While it has not, queueing the same id does nothing. */
const QUEUE_AGAIN_MS = 3_600_000;

const ENTRY_OPTIONS: JobsOptions = {
  // Age ends the retries, not their number.
  attempts: Number.MAX_SAFE_INTEGER,
  backoff: { type: 'custom' },
  stackTraceLimit: 1,
  removeOnComplete: true,
};

export interface Webhooks {
  /** Gives each hook in the outbox an entry in the queue, which times its attempts. */
  queueDue(): Promise<void>;
  /** Waits for the attempts in flight. The connection stays open. */
  close(): Promise<void>;
}

interface Setup {
  config: Pick<Config, 'webhooks' | 'proxy'>;
  outbox: Outbox;
  connection: Connection;
  prefix: string;
  log: Log;
}

export function startWebhooks({ config, outbox, connection, prefix, log }: Setup): Webhooks {
  const { secret, allow_hosts } = config.webhooks;
  // A worker that cannot sign leaves delivery to those that can.
  const sender = secret ? new WebhookSender(secret, allow_hosts, config.proxy) : undefined;
  const queue = new Queue<Entry>(WEBHOOK_QUEUE, { connection, prefix, defaultJobOptions: ENTRY_OPTIONS });
  const courier = sender && new Courier(sender, outbox, new Pauses(connection, queue.toKey('pauses')), log);
  const worker =
    courier &&
    new Worker<Entry>(WEBHOOK_QUEUE, (job, token) => courier.deliver(job, token), {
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
    async queueDue() {
      for (;;) {
        const hooks = await outbox.dueForQueue(QUEUED_AT_A_TIME);
        if (hooks.length === 0) return;
        await queue.addBulk(hooks.map(({ id, url }) => ({ name: 'webhook', data: { url }, opts: { jobId: id } })));
        await outbox.queueAgainAt(
          hooks.map(({ id }) => id),
          Date.now() + QUEUE_AGAIN_MS,
        );
      }
    },
    async close() {
      await worker?.close(connection.status !== 'ready');
      await Promise.all([queue.close(), sender?.close()]);
    },
  };
}
