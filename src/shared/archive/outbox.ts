import { setTimeout as sleep } from 'node:timers/promises';
import type { Database } from './tables.js';

/** Each write waits for the disk, so removals that come close together share one. */
const GATHER_MS = 20;

/** An event with the work as it then was. */
export interface StoredHook {
  /** The same for every attempt, so that a receiver can tell a repeat. */
  id: string;
  url: string;
  type: string;
  timestamp: string;
  data: unknown;
}

/** Keeps each webhook from the transaction that archives its event until it is delivered or given up. */
export class Outbox {
  private readonly toRemove: string[] = [];
  private removal: Promise<unknown> | undefined;

  constructor(private readonly db: Database) {}

  async dueForQueue(limit: number): Promise<Pick<StoredHook, 'id' | 'url'>[]> {
    const due = this.db.selectFrom('webhooks').select(['id', 'url']).where('queue_at', '<=', Date.now());
    return due.orderBy('queue_at').orderBy('id').limit(limit).execute();
  }

  async queueAgainAt(ids: readonly string[], time: number): Promise<void> {
    await this.db.updateTable('webhooks').set({ queue_at: time }).where('id', 'in', ids).execute();
  }

  async body(id: string): Promise<string | undefined> {
    return (await this.db.selectFrom('webhooks').select('body').where('id', '=', id).executeTakeFirst())?.body;
  }

  async remove(id: string): Promise<void> {
    this.toRemove.push(id);
    this.removal ??= sleep(GATHER_MS).then(() => {
      this.removal = undefined;
      return this.db.deleteFrom('webhooks').where('id', 'in', this.toRemove.splice(0)).execute();
    });
    await this.removal;
  }
}
