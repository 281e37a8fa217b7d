import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../../shared/log.js';

/** Does a chore, rests, and does it again, until the signal aborts. */
export async function repeat(
  name: string,
  restMs: number,
  chore: () => Promise<void>,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  while (!signal.aborted) {
    await chore().catch((error) => signal.aborted || log.warn({ err: error }, `Could not ${name}.`));
    await sleep(restMs, undefined, { signal }).catch(() => {});
  }
}
