import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until the condition gives something truthy, and returns that. A condition that throws ends the wait. */
export async function until<Value>(
  condition: () => Value | Promise<Value>,
  { timeoutMs = 30_000, what = String(condition) } = {},
): Promise<Exclude<Value, false | null | undefined>> {
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = 5; Date.now() < deadline; pauseMs = Math.min(pauseMs * 1.5, 100)) {
    const value = await condition();
    if (value) return value as Exclude<Value, false | null | undefined>;
    await sleep(pauseMs);
  }
  throw new Error(`Waited ${timeoutMs} ms for: ${what}`);
}
