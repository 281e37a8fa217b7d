import { EventEmitter } from 'node:events';

export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Thousands of calls can share one signal, and adding a listener to it takes a look at all the others. */
const runningUnder = new WeakMap<AbortSignal, Set<Deadline>>();

/**
 * Emits `abort` at a call's time-out or with an outer signal. undici takes it in place of an AbortSignal, which costs
 * a twentieth of a turn's CPU to make.
 */
export class Deadline extends EventEmitter {
  aborted = false;
  private readonly timer: NodeJS.Timeout;
  private readonly siblings: Set<Deadline>;

  constructor(outer: AbortSignal, seconds: number) {
    super();
    this.timer = setTimeout(() => this.abort(), Math.min(seconds * 1000, LONGEST_TIMER_MS));
    this.siblings = (runningUnder.get(outer) ?? watch(outer)).add(this);
  }

  abort(): void {
    this.aborted = true;
    this.emit('abort');
  }

  end(): void {
    clearTimeout(this.timer);
    this.siblings.delete(this);
  }
}

function watch(signal: AbortSignal): Set<Deadline> {
  const deadlines = new Set<Deadline>();
  runningUnder.set(signal, deadlines);
  signal.addEventListener('abort', () => {
    for (const deadline of deadlines) deadline.abort();
  });
  return deadlines;
}
