import { setTimeout as sleep } from 'node:timers/promises';

/** Ordinary requests take far less. */
const COSTLY_MS = 100;
/** So a key that sends nothing but costly requests gets a fifth of the process. */
const REST_PER_MS = 4;

const restsUntil = new Map<string | undefined, number>();

/**
 * Runs work on a key's input once that key has rested. Input within every limit can still hold the process up for a
 * moment, and a stream of it would shut other keys out. What counts is the CPU time until the work first waits for I/O.
 */
export async function paced<Result>(owner: string | undefined, work: () => Promise<Result> | Result): Promise<Result> {
  const restMs = (): number => (restsUntil.get(owner) ?? 0) - performance.now();
  do await (restMs() > 0 ? sleep(restMs()) : undefined);
  while (restMs() > 0);
  const before = process.cpuUsage();
  // Asked for from a microtask, a tick comes when all the microtasks that follow from the work have run.
  process.nextTick(() => {
    const tookMs = process.cpuUsage(before).user / 1000;
    if (tookMs > COSTLY_MS) restsUntil.set(owner, performance.now() + tookMs * REST_PER_MS);
  });
  return work();
}
