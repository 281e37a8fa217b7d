export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Not `AbortSignal.any` with `.timeout`: those keep a timer and a reference alive long after the call. */
export function startDeadline(outer: AbortSignal, seconds: number): { signal: AbortSignal; end(): void } {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const timer = setTimeout(abort, Math.min(seconds * 1000, LONGEST_TIMER_MS));
  outer.addEventListener('abort', abort);
  return {
    signal: controller.signal,
    end(): void {
      clearTimeout(timer);
      outer.removeEventListener('abort', abort);
    },
  };
}
