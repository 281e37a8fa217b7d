import { DelayedError, type Job } from 'bullmq';
import { LRUCache } from 'lru-cache';
import type { Outbox } from '../../shared/archive/outbox.js';
import type { Log } from '../../shared/log.js';
import type { Pauses } from '../../shared/store/webhook-pauses.js';
import { type Delivery, GONE, type WebhookSender } from './sender.js';

/** The body stays in the outbox, under the entry's id. So a receiver that is down takes little of Redis's memory. */
export interface Entry {
  url: string;
}

const HOUR_MS = 3_600_000;
/** Enough for a receiver that breaks before a long weekend. */
const RETRY_FOR_MS = 5 * 24 * HOUR_MS;
/** Nobody could switch a URL on again, so it rests, and its hooks are kept in case the 410 was a mistake. */
const GONE_PAUSE_MS = HOUR_MS;
const OVERLOADED = new Set([429, 502, 503, 504]);
const OVERLOAD_MS = 10_000;
/** A slow receiver can fill only this many of a worker's slots. */
const MAX_IN_FLIGHT_PER_ORIGIN = 16;
const BUSY_WAIT_MS = 250;
/** Hooks that have to wait come back one by one, so that a backlog neither spins through Redis nor arrives at once. */
const SPACING_MS = 5;
const MAX_REMEMBERED_TARGETS = 10_000;

/** About 1 s, doubling up to an hour. */
export function retryDelayMs(attemptsMade: number): number {
  return Math.round(Math.min(1000 * 2 ** (attemptsMade - 1), HOUR_MS) * (0.75 + Math.random() / 2));
}

/** Decides when a hook is sent, and when it is given up. */
export class Courier {
  private readonly inFlight = new Map<string, number>();
  /** By target: when the last hook that was put off comes back. */
  private readonly lastReturnMs = new LRUCache<string, number>({ max: MAX_REMEMBERED_TARGETS });

  constructor(
    private readonly sender: WebhookSender,
    private readonly outbox: Outbox,
    private readonly pauses: Pauses,
    private readonly log: Log,
  ) {}

  async deliver(job: Job<Entry>, token: string | undefined): Promise<void> {
    const id = job.id as string;
    const url = new URL(job.data.url);
    const lastChanceMs = job.timestamp + RETRY_FOR_MS;

    const [urlMs = 0, pathMs = 0, originMs = 0] = await this.pauses.ends([url.href, anyQuery(url), url.origin]);
    const untilMs = Math.max(urlMs, pathMs);
    if (untilMs > Date.now()) {
      if (untilMs > lastChanceMs) return this.giveUp(id, url, 'The receiver has asked for a pause that outlasts it.');
      return this.putOff(job, token, urlMs > pathMs ? url.href : anyQuery(url), untilMs);
    }
    // An overloaded origin is slowed and never stopped, since its other paths may be other people's.
    if ((this.inFlight.get(url.origin) ?? 0) >= (originMs > Date.now() ? 1 : MAX_IN_FLIGHT_PER_ORIGIN)) {
      return this.putOff(job, token, url.origin, Date.now() + BUSY_WAIT_MS);
    }

    this.countInFlight(url.origin, 1);
    const delivery = await this.attempt(id, url).finally(() => this.countInFlight(url.origin, -1));
    if (delivery.kind === 'delivered') return this.outbox.remove(id);

    await this.heed(delivery, url, job.attemptsMade + 1);
    if (delivery.kind === 'failed' && Date.now() < lastChanceMs) throw new Error(delivery.reason);
    return this.giveUp(id, url, delivery.reason);
  }

  private async attempt(id: string, url: URL): Promise<Delivery> {
    const body = await this.outbox.body(id);
    // It has been dealt with under an earlier entry.
    return body === undefined ? { kind: 'delivered' } : this.sender.send(id, url, body);
  }

  private async heed(failure: Exclude<Delivery, { kind: 'delivered' }>, url: URL, attempts: number): Promise<void> {
    const { status = 0, retryAfterMs = 0 } = failure;
    const ownPauseMs = Math.max(retryAfterMs, status === GONE ? GONE_PAUSE_MS : 0);
    if (ownPauseMs > 0) await this.pauses.begin(url.href, ownPauseMs);
    if (!OVERLOADED.has(status)) return;
    await this.pauses.begin(anyQuery(url), Math.min(retryDelayMs(attempts), OVERLOAD_MS));
    await this.pauses.begin(url.origin, OVERLOAD_MS);
  }

  /** Waiting is no attempt, so it does not lengthen the hook's own gaps. */
  private async putOff(job: Job<Entry>, token: string | undefined, target: string, untilMs: number): Promise<never> {
    const returnMs = Math.max(this.lastReturnMs.get(target) ?? 0, untilMs) + SPACING_MS;
    this.lastReturnMs.set(target, returnMs);
    await job.moveToDelayed(returnMs, token);
    throw new DelayedError();
  }

  private countInFlight(origin: string, change: number): void {
    const count = (this.inFlight.get(origin) ?? 0) + change;
    if (count > 0) this.inFlight.set(origin, count);
    else this.inFlight.delete(origin);
  }

  private async giveUp(id: string, url: URL, reason: string): Promise<void> {
    await this.outbox.remove(id);
    // The path and query are left out, as they often hold a token.
    this.log.warn({ webhook_id: id, receiver: url.origin }, `Gave up on a webhook. ${reason}`);
  }
}

function anyQuery({ origin, pathname }: URL): string {
  return `${origin}${pathname} with any query`;
}
