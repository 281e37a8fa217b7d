import type { Archive } from '../../shared/archive/archive.js';
import type { Webhooks } from '../webhooks/webhooks.js';

const AT_A_TIME = 50;

/** Turns archived events into deliveries. One that is queued twice has the same id, and is sent once. */
export async function emptyOutbox({ outbox }: Archive, webhooks: Webhooks): Promise<void> {
  for (;;) {
    const hooks = await outbox.oldest(AT_A_TIME);
    if (hooks.length === 0) return;
    await webhooks.enqueue(hooks);
    await outbox.remove(hooks.map(({ id }) => id));
  }
}
