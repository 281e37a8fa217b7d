/** Past this share of its memory Redis takes no new work. The rest is kept for the work that is under way. */
export const SHARE_FOR_NEW_WORK = 0.8;

export const REDIS_AWAY = 'Redis is not answering.';
export const REDIS_NEARLY_FULL = 'Redis is nearly full: it has used 80% of its maxmemory.';
export const REDIS_FULL = 'Redis is full: it has used all of its maxmemory.';

const FAULTS: [RegExp, string][] = [
  [/^OOM/, REDIS_FULL],
  [/^MISCONF/, 'Redis cannot write to its disk, which may be full.'],
  [/^(READONLY|NOREPLICAS|MASTERDOWN)/, 'Redis is read-only.'],
  [
    /^(Command timed out|Stream isn't writeable|Connection is closed|Command aborted|Reached the max retries|LOADING|BUSY|TRYAGAIN)/,
    REDIS_AWAY,
  ],
];

/** What is wrong with Redis, if a command failed through no fault of ours. */
export function describeRedisFault(error: unknown): string | undefined {
  return error instanceof Error ? FAULTS.find(([words]) => words.test(error.message))?.[1] : undefined;
}

/** A Redis that is up, but cannot take the command just now. Outages are ridden out by the connection. */
export function isRefusedForNow(error: unknown): boolean {
  return (
    error instanceof Error &&
    /^(OOM|LOADING|BUSY|READONLY|MISCONF|MASTERDOWN|NOREPLICAS|TRYAGAIN)\b/.test(error.message)
  );
}
