import type { Redis } from 'ioredis';
import { channels } from '../shared/store/keys.js';

/** A change can go unheard, while Redis reconnects or when it is the pool that is paused. */
const LOOK_AGAIN_MS = 1000;

type Listener = (message: string) => void;

export interface Watch {
  /** Resolves when the work may have changed since the last call. False once the watch is over. */
  changed(): Promise<boolean>;
  close(): void;
}

/** Tells requests that wait when a job or batch has changed, over one shared subscription. */
export class Watcher {
  private readonly listeners = new Map<string, Set<Listener>>();
  private closed = false;

  constructor(private readonly subscriber: Redis) {
    subscriber.on('message', (channel, message) => this.tell(channel, message));
  }

  /** `onText` gets the pieces of a streamed reply. The watch is over when the signal aborts or the API stops. */
  watch(id: string, signal: AbortSignal, onText?: (text: string) => void): Watch {
    const channel = channels.changes(id);
    let hasChanged = false;
    let wake = (): void => {};
    const notice = (): void => {
      hasChanged = true;
      wake();
    };
    const listener: Listener = (message) => (message ? onText?.(message) : notice());
    const timer = setInterval(notice, LOOK_AGAIN_MS);
    signal.addEventListener('abort', notice);
    this.listeners.set(channel, (this.listeners.get(channel) ?? new Set()).add(listener));
    // Whatever happened before the subscription took hold counts as a change.
    this.subscriber.subscribe(channel).then(notice, () => {});

    return {
      changed: async () => {
        if (!hasChanged) await new Promise<void>((resolve) => (wake = resolve));
        hasChanged = false;
        return !signal.aborted && !this.closed;
      },
      close: () => {
        clearInterval(timer);
        signal.removeEventListener('abort', notice);
        const others = this.listeners.get(channel);
        if (others?.delete(listener) && others.size > 0) return;
        this.listeners.delete(channel);
        this.subscriber.unsubscribe(channel).catch(() => {});
      },
    };
  }

  /** Reads until the value is as wanted or the watch is over, and returns the last one read. */
  async until<Value>(
    id: string,
    signal: AbortSignal,
    read: () => Promise<Value>,
    wanted: (value: Value) => boolean,
  ): Promise<Value> {
    const watch = this.watch(id, signal);
    try {
      let value = await read();
      for (let watching = true; watching && !wanted(value); value = await read()) watching = await watch.changed();
      return value;
    } finally {
      watch.close();
    }
  }

  close(): void {
    this.closed = true;
    for (const channel of this.listeners.keys()) this.tell(channel, '');
  }

  private tell(channel: string, message: string): void {
    for (const listener of this.listeners.get(channel) ?? []) listener(message);
  }
}
