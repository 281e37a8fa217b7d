import type { Signal } from '../../agent/signal.js';

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Aborts a call at its time-out, or with an outer signal. */
export class Deadline {
  aborted = false;
  onAbort: (() => void) | undefined;
  private readonly timer: NodeJS.Timeout;

  constructor(
    private readonly outer: Signal,
    seconds: number,
  ) {
    this.timer = setTimeout(this.abort, Math.min(seconds * 1000, LONGEST_TIMER_MS));
    outer.addEventListener('abort', this.abort);
  }

  /** For what takes only a real AbortSignal. It takes the place of `onAbort`. */
  toAbortSignal(): AbortSignal {
    const controller = new AbortController();
    this.onAbort = () => controller.abort();
    if (this.outer.aborted) controller.abort();
    return controller.signal;
  }

  end(): void {
    clearTimeout(this.timer);
    this.outer.removeEventListener('abort', this.abort);
    // A long-lived Set keeps what was deleted from it until a full collection, and this leads to the whole reply.
    this.onAbort = undefined;
  }

  private readonly abort = (): void => {
    this.aborted = true;
    this.onAbort?.();
  };
}
