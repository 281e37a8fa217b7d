import type { Log } from '../../shared/log.js';
import type { Dispatcher, NextPass } from '../../shared/submit/dispatcher.js';

const PAUSE_MS: Record<NextPass, number> = { now: 0, soon: 15, later: 200 };

/** Decides when this worker dispatches: often enough to keep its slots full, and seldom enough to do so in bulk. */
export class Pacer {
  private timer: NodeJS.Timeout | undefined;
  private dueAt = Number.POSITIVE_INFINITY;
  private rowsStarted = 0;
  private stopped = false;

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly log: Log,
  ) {
    this.within(0);
  }

  /** The window of waiting rows is at least a sixth of those running, and is topped up well before it is empty. */
  rowStarted(running: number): void {
    this.within(++this.rowsStarted >= running / 10 ? 0 : 50);
  }

  runEnded(mayHaveWokenAJob: boolean): void {
    this.within(mayHaveWokenAJob ? 2 : 50);
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
  }

  private within(ms: number): void {
    const dueAt = performance.now() + ms;
    if (this.stopped || dueAt >= this.dueAt) return;
    clearTimeout(this.timer);
    this.dueAt = dueAt;
    this.timer = setTimeout(() => this.pass(), ms);
  }

  private async pass(): Promise<void> {
    this.dueAt = Number.POSITIVE_INFINITY;
    this.rowsStarted = 0;
    try {
      this.within(PAUSE_MS[await this.dispatcher.dispatch()]);
    } catch (error) {
      if (!this.stopped) this.log.warn({ err: error }, 'Could not enqueue the jobs that are due.');
      this.within(1000);
    }
  }
}
