import { setTimeout as sleep } from 'node:timers/promises';
import { DISK_FULL } from '../archive/engine.js';
import { Refusal } from '../domain/refusal.js';
import type { Log } from '../log.js';
import { repeat } from '../repeat.js';
import { describeRedisFault, REDIS_AWAY, REDIS_FULL, REDIS_NEARLY_FULL, SHARE_FOR_NEW_WORK } from '../store/faults.js';
import type { BatchRecord, JobRecord } from '../store/records.js';
import type { Archiver } from './archiver.js';
import { RedisIsEmpty, readFeedHead, seedRedis } from './pairing.js';
import type { Stores } from './stores.js';

/** A worker that has been silent for this long is not counted. */
export const WORKER_SILENCE_MS = 10_000;

const EVERY_MS = 1000;
const PATIENCE_MS = 5000;
/** From this share of Redis's memory on, jobs at work archive their logs as they go. */
const CROWDED_SHARE = 0.6;
/** Workers keep the archive much closer than this. Where there is none, or it is stuck, any process steps in. */
const STEP_IN_LAG_MS = 2000;
const LONGEST_LAG_MS = 5000;
/** Lets a worker that starts together with the API report first. */
const START_GRACE_MS = 5000;

type Part = 'redis' | 'database';

/** Looks at both stores and for workers every second, so that nothing stands still without a word. */
export class Health {
  /** Set in a worker, which then reports itself. */
  worker: string | undefined;
  private readonly troubles: Partial<Record<Part, string>> = {};
  private readonly looking: Partial<Record<Part, Promise<string | undefined>>> = {};
  private readonly startedAt = performance.now();
  private isBehind = false;
  private hasWorker = true;

  constructor(
    private readonly stores: Stores,
    private readonly archiver: Archiver,
    private readonly log: Log,
  ) {}

  /** Why a store cannot take new work, as of the last look. */
  get trouble(): string | undefined {
    // Both, since a full disk stops a private Redis too, and only the database can name the cause.
    return [this.troubles.redis, this.troubles.database].filter(Boolean).join(' ') || undefined;
  }

  /** A full disk can still be read, and is given room by deleting. */
  get reachesDatabase(): boolean {
    return !this.troubles.database || this.troubles.database === DISK_FULL;
  }

  /** What is wrong with a store, if that can keep this work waiting. */
  holdUpOf(work: JobRecord | BatchRecord): string | undefined {
    const stopsAll = this.troubles.redis && this.troubles.redis !== REDIS_NEARLY_FULL;
    if (stopsAll) return `${this.trouble} Work waits, and goes on by itself.`;
    if (work.kind === 'batch' || work.in_backlog || (work.row && !work.started_at)) return this.holdUp;
    if (work.log_start && !this.reachesDatabase)
      return `${this.troubles.database} Part of the transcript is there, so the job may have to wait for it.`;
    return undefined;
  }

  /** Why no new row starts. */
  get holdUp(): string | undefined {
    const cause = this.trouble ?? (this.isBehind ? 'The database is behind.' : undefined);
    return cause && `${cause} New rows wait, and go on by themselves.`;
  }

  get workerShortage(): string | undefined {
    const isLacking = !this.hasWorker && performance.now() - this.startedAt > START_GRACE_MS;
    return isLacking ? 'No worker is running. Start one with "stipend worker".' : undefined;
  }

  /** Takes a fresh look, and gives the trouble if there is any. */
  async check(): Promise<string | undefined> {
    await Promise.all([this.look('redis'), this.look('database')]);
    return this.trouble;
  }

  watch(signal: AbortSignal): void {
    for (const part of ['redis', 'database'] as const)
      void repeat(`check the ${part}`, EVERY_MS, () => this.look(part), signal, this.log);
  }

  private async look(part: Part): Promise<void> {
    const away = part === 'redis' ? REDIS_AWAY : 'The database is not answering.';
    // A look that hangs is not followed by others.
    this.looking[part] ??= (part === 'redis' ? this.lookAtRedis() : this.lookAtDatabase())
      .catch((error) =>
        error instanceof Refusal ? error.message : (describeRedisFault(error) ?? `${away} (${error.message})`),
      )
      .finally(() => delete this.looking[part]);
    const trouble = await Promise.race([this.looking[part], sleep(PATIENCE_MS, away, { ref: false })]);
    // The connection reports its own outages.
    if (trouble !== this.troubles[part] && trouble !== REDIS_AWAY && this.troubles[part] !== REDIS_AWAY)
      this.log.warn(trouble ?? `The ${part === 'redis' ? 'Redis' : part} can be used again.`);
    this.troubles[part] = trouble;
  }

  private async lookAtRedis(): Promise<string | undefined> {
    const { store } = this.stores;
    if (!store.isConnected) return REDIS_AWAY;
    const share = await store.read.memoryShare();
    await store.upkeep.report({ worker: this.worker, crowded: share >= CROWDED_SHARE });
    const [workers, lagMs] = await Promise.all([
      store.read.workersHeardSince(Date.now() - WORKER_SILENCE_MS),
      store.feed.lagMs(),
    ]);
    this.hasWorker = workers > 0;
    this.isBehind = lagMs > LONGEST_LAG_MS;
    if (lagMs > STEP_IN_LAG_MS) this.archiver.catchUp().catch(() => {});
    if (share < SHARE_FOR_NEW_WORK) return undefined;
    // A job that waits for room takes no step, so its log must be fetched. That only helps while the feed is moving.
    if (lagMs <= STEP_IN_LAG_MS) for await (const jobs of store.read.jobsWithLogs()) await store.feed.shedLogs(jobs);
    return share >= 1 ? REDIS_FULL : REDIS_NEARLY_FULL;
  }

  private async lookAtDatabase(): Promise<string | undefined> {
    const { store, archive } = this.stores;
    // It may have been away when this process started.
    if (this.troubles.database) await archive.migrate();
    await archive.probe();
    if (store.isConnected) {
      await readFeedHead(this.stores).catch((error) => {
        if (error instanceof RedisIsEmpty) return seedRedis(this.stores, this.log);
        if (error instanceof Refusal) throw error;
      });
    }
    // A small write can fit where a portion does not.
    return this.isBehind && this.archiver.fault instanceof Refusal ? this.archiver.fault.message : undefined;
  }
}
