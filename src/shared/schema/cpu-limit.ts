import { createContext, Script } from 'node:vm';

export class OverCpuLimit extends Error {}

const LONGER_THAN_A_COLLECTION_MS = 400;

// Not a sandbox: a script's time-out is Node's only way to stop synchronous code, a regular expression included.
const context = createContext({ work: undefined });
const script = new Script('work()');

/**
 * Runs work that is safe to interrupt and to repeat, or throws OverCpuLimit.
 * The timer runs on the wall clock, so it is believed only when the process was really computing, which rules out a
 * busy machine, and, if it is short, only the second time, which rules out a garbage collection.
 */
export function withinCpuLimit<Result>(limitMs: number, work: () => Result): Result {
  let timeoutMs = limitMs;
  for (let overruns = 0; overruns < (limitMs < LONGER_THAN_A_COLLECTION_MS ? 2 : 1); ) {
    // The timer may also go off before the work has begun, or when it is already done.
    const attempt: { before?: NodeJS.CpuUsage; done?: { result: Result } } = {};
    context.work = (): void => {
      attempt.before = process.cpuUsage();
      attempt.done = { result: work() };
    };
    try {
      script.runInContext(context, { timeout: timeoutMs });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    } finally {
      context.work = undefined;
    }
    if (attempt.done) return attempt.done.result;
    const { user, system } = process.cpuUsage(attempt.before);
    if (attempt.before && (user + system) / 1000 >= limitMs * 0.8) overruns++;
    else timeoutMs *= 2;
  }
  throw new OverCpuLimit();
}
