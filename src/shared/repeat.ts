import { setTimeout as sleep } from 'node:timers/promises';
import { Refusal } from './domain/refusal.js';
import type { Log } from './log.js';
import { describeRedisFault } from './store/faults.js';

/** Does a chore, rests, and does it again, until the signal aborts. */
export async function repeat(
  name: string,
  restMs: number,
  chore: () => Promise<void>,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  while (!signal.aborted) {
    await chore().catch((error) => signal.aborted || warnUnlessKnown(log, error, `Could not ${name}.`));
    await sleep(restMs, undefined, { signal }).catch(() => {});
  }
}

/** That a store is away or full is said once, by whatever watches it, and not by everything that then fails. */
export function warnUnlessKnown(log: Log, error: unknown, message: string): void {
  const isKnown = (error instanceof Refusal && error.code === 'unavailable') || describeRedisFault(error) !== undefined;
  log[isKnown ? 'debug' : 'warn']({ err: error }, message);
}
