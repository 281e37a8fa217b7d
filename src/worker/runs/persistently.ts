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
      if (!(error instanceof DatabaseFault) && !isRefusedForNow(error)) throw error;
      await sleep(RETRY_MS);
    }
  }
}
