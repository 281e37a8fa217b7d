/** One Ctrl-C arrives twice under npm: from the terminal, and again as npm forwards it. */
const ECHO_MS = 1000;
/** How long a process that is told to hurry may take to store what it has cut off. */
const HURRY_MS = 4000;

/** Resolves at the first request to stop. A later one aborts `hurry`, and the process ends soon after, come what may. */
export function stopSignal(notice: string, hurry: AbortController): Promise<void> {
  return new Promise((resolve) => {
    let firstAt: number | undefined;
    function onSignal(): void {
      if (firstAt === undefined) {
        firstAt = performance.now();
        console.log(notice);
        resolve();
      } else if (performance.now() - firstAt > ECHO_MS) {
        hurry.abort();
        setTimeout(() => process.exit(130), HURRY_MS).unref();
      }
    }
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, onSignal);
    // The same Ctrl-C ends a `| tee`, and a closed terminal takes no more output. Neither may cut the hand-over short.
    for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  });
}
