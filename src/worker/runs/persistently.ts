import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseFault } from '../../shared/archive/engine.js';
import { isRefusedForNow } from '../../shared/store/faults.js';

export const RETRY_MS = 500;

/** For commands that are safe to send twice. It waits for a store that cannot take one just now. */
export async function persistently<Value>(send: () => Promise<Value>): Promise<Value> {
  for (;;) {
    try {
      return await send();
    } catch (error) {
      await restBeforeRetry(error);
    }
  }
}

/** Throws an error that no wait would mend. */
export function restBeforeRetry(error: unknown): Promise<void> {
  if (!(error instanceof DatabaseFault) && !isRefusedForNow(error)) throw error;
  return sleep(RETRY_MS);
}
