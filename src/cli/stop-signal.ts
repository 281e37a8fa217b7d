/** One Ctrl-C arrives twice under npm: from the terminal, and again as npm forwards it. */
const ECHO_MS = 1000;

/** Resolves at the first request to stop. A later Ctrl-C ends the process at once. */
export function stopSignal(notice: string): Promise<void> {
  return new Promise((resolve) => {
    let firstAt: number | undefined;
    function onSignal(signal: NodeJS.Signals): void {
      if (firstAt === undefined) {
        firstAt = performance.now();
        console.log(notice);
        resolve();
      } else if (signal === 'SIGINT' && performance.now() - firstAt > ECHO_MS) {
        process.exit(130);
      }
    }
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, onSignal);
    // The same Ctrl-C ends a `| tee`, and a closed terminal takes no more output. Neither may cut the hand-over short.
    for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  });
}
