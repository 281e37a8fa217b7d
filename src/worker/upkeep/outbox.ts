import { readBatch } from '../../shared/store/batches.js';
import { readJob } from '../../shared/store/jobs.js';
import { keys } from '../../shared/store/keys.js';
import type { Store } from '../../shared/store/store.js';
import type { Hook, Webhooks } from '../webhooks/webhooks.js';

const AT_A_TIME = 100;

/** The scripts note each event in the same step as its cause. This turns those notes into deliveries. */
export async function emptyOutbox(store: Store, webhooks: Webhooks): Promise<void> {
  for (;;) {
    const notes = await store.redis.xrange(keys.outbox, '-', '+', 'COUNT', AT_A_TIME);
    if (notes.length === 0) return;
    const hooks = await Promise.all(notes.map(([noteId, fields]) => hookFor(store, noteId, fields)));
    await webhooks.enqueue(hooks.flat());
    await store.redis.xdel(keys.outbox, ...notes.map(([noteId]) => noteId));
  }
}

async function hookFor(store: Store, noteId: string, [, id = '', , type = '', , at]: string[]): Promise<Hook[]> {
  const data = await (id.startsWith('batch_') ? readBatch(store, id) : readJob(store, id));
  if (!data?.webhook_url) return [];
  return [{ id: `msg_${noteId}`, url: data.webhook_url, type, timestamp: new Date(Number(at)).toISOString(), data }];
}
