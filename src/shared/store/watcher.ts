import type { Redis } from 'ioredis';
import { channels } from './keys.js';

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
  private readonly notices = new Set<() => void>();
  private closed = false;

  constructor(private readonly subscriber: Redis) {
    subscriber.on('message', (channel, message) => {
      for (const listener of this.listeners.get(channel) ?? []) listener(message);
    });
  }

  /** Hears a job's live text, each piece with the length that its log had then. Returns the function that ends it. */
  listenToText(jobId: string, listener: (piece: [after: number, text: string]) => void): () => void {
    return this.listen(channels.text(jobId), (message) => listener(JSON.parse(message)));
  }

  private listen(channel: string, listener: Listener, onSubscribed?: () => void): () => void {
    const listeners = this.listeners.get(channel) ?? new Set();
    this.listeners.set(channel, listeners.add(listener));
    this.subscriber.subscribe(channel).then(onSubscribed, () => {});
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.listeners.delete(channel);
      this.subscriber.unsubscribe(channel).catch(() => {});
    };
  }

  /** Resolves once listeners have been told of everything that was published before now. */
  async catchUp(): Promise<void> {
    if (this.subscriber.status === 'ready') await this.subscriber.ping();
  }

  /** The watch is over when the signal aborts or the API stops. */
  watch(id: string, signal: AbortSignal): Watch {
    let hasChanged = false;
    let wake = (): void => {};
    const notice = (): void => {
      hasChanged = true;
      wake();
    };
    const timer = setInterval(notice, LOOK_AGAIN_MS);
    signal.addEventListener('abort', notice);
    this.notices.add(notice);
    // Whatever happened before the subscription took hold counts as a change.
    const stopListening = this.listen(channels.changes(id), notice, notice);

    return {
      changed: async () => {
        if (!hasChanged) await new Promise<void>((resolve) => (wake = resolve));
        hasChanged = false;
        return !signal.aborted && !this.closed;
      },
      close: () => {
        clearInterval(timer);
        signal.removeEventListener('abort', notice);
        this.notices.delete(notice);
        stopListening();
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
    for (const notice of this.notices) notice();
  }
}

/** Tells a worker of each run's token, or batch's id, whose calls should be aborted. */
export async function listenToAborts(subscriber: Redis, abort: (target: string) => void): Promise<void> {
  await subscriber.on('message', (_channel, target) => abort(target)).subscribe(channels.abort);
}
