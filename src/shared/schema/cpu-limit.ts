import { createContext, Script } from 'node:vm';

export class OverCpuLimit extends Error {}

// Not a sandbox: a script's time-out is Node's only way to stop synchronous code, a regular expression included.
const context = createContext({ work: undefined });
const script = new Script('work()');

/**
 * Runs work that is safe to interrupt and to repeat, or throws OverCpuLimit.
 * The timer runs on the wall clock, so it is believed only when the process was really computing, which rules out a
 * busy machine, and only the second time, which rules out a garbage collection.
 */
export function withinCpuLimit<Result>(limitMs: number, work: () => Result): Result {
  let timeoutMs = limitMs;
  for (let overruns = 0; overruns < 2; ) {
    const before = process.cpuUsage();
    context.work = work;
    try {
      return script.runInContext(context, { timeout: timeoutMs });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    } finally {
      context.work = undefined;
    }
    const { user, system } = process.cpuUsage(before);
    if ((user + system) / 1000 >= limitMs * 0.8) overruns++;
    else timeoutMs *= 2;
  }
  throw new OverCpuLimit();
}
