import { setTimeout as sleep } from 'node:timers/promises';

/** Replies of a Redis that is up, but cannot take the command just now. Outages are ridden out by the connection. */
const PASSING = /^(OOM|LOADING|BUSY|READONLY|MISCONF|MASTERDOWN|NOREPLICAS|TRYAGAIN)\b/;

export const RETRY_MS = 500;

/** For commands that are safe to send twice. */
export async function persistently<Value>(send: () => Promise<Value>): Promise<Value> {
  for (;;) {
    try {
      return await send();
    } catch (error) {
      if (!(error instanceof Error && PASSING.test(error.message))) throw error;
      await sleep(RETRY_MS);
    }
  }
}
