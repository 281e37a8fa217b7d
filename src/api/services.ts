import type { Queue } from 'bullmq';
import type { Registry } from 'prom-client';
import type { Config } from '../shared/config/config.js';
import type { Log } from '../shared/log.js';
import type { QueueEntry } from '../shared/queue/dispatcher.js';
import type { OpenRequests } from '../shared/store/open-requests.js';
import type { Watcher } from '../shared/store/watcher.js';
import type { Intake } from './submit/intake.js';

export interface Services extends Intake {
  config: Config;
  log: Log;
  watcher: Watcher;
  openRequests: OpenRequests;
  queue: Queue<QueueEntry>;
  /** The histograms of a worker in the same process. */
  workerRegistry(): Registry | undefined;
}
