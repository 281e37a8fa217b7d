// Jobs grow after they are taken, so a number of slots that fits in memory at their first turn may not at their last.
import { totalmem } from 'node:os';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { Log } from '../../shared/log.js';
import type { Pacer } from '../upkeep/pacer.js';
import { MAX_FETCHERS, type Slots } from './slots.js';

const EVERY_MS = 50;
/** Seldom, since a collection with no job under way also drops compiled code. */
const IDLE_COLLECTION_EVERY_MS = 300_000;
/** Shares of the memory that was free at the start. */
const SHARE = { roomy: 0.3, full: 0.6, handOnSome: 0.7, handOnAll: 0.85 };
/** The rest is for what Node does not count: SQLite, the allocator's gaps, a private Redis and tools' servers. */
const OWN_SHARE_OF_MACHINE = 0.75;
/** The heap's limit includes the part for new objects, which cannot hold a transcript for long. */
const MOST_YOUNG_BYTES = 192 * 2 ** 20;
/** Keeps collections on demand to a tenth of the time, unless jobs may have to go. */
const REST_PER_COLLECTION = 10;
/** As many as the slots take however low they are set, so that none is taken only to be handed on. */
const LEAST_KEPT = MAX_FETCHERS;

interface Parts {
  runner: { running: number; keepOldest(count: number): void };
  slots: Slots;
  pacer: Pacer;
  log: Log;
}

/** Fits the number of a worker's jobs to its memory, until the signal aborts. */
export function guardMemory({ runner, slots, pacer, log }: Parts, signal: AbortSignal): void {
  const shareInUse = memoryGauge();
  let isTight = false;
  let restUntil = 0;

  function look(): void {
    if (!isTight && shareInUse() < SHARE.full) return;
    if (performance.now() < restUntil && shareInUse() < SHARE.handOnSome) return;
    const startedAt = performance.now();
    collectGarbage();
    restUntil = performance.now() + REST_PER_COLLECTION * (performance.now() - startedAt);

    const [share, running] = [shareInUse(), runner.running];
    if (!isTight && share >= SHARE.full)
      log.warn({ running }, 'Memory is short, so this worker takes fewer jobs than it has slots for.');
    isTight = share >= (isTight ? SHARE.roomy : SHARE.full);
    const allowed = isTight ? Math.floor(((running + 1) * SHARE.full) / share) : Infinity;
    slots.useAtMost(allowed);
    pacer.useAtMost(allowed);
    const kept = (SHARE.handOnAll - share) / (SHARE.handOnAll - SHARE.handOnSome);
    if (kept < 1) runner.keepOldest(Math.max(LEAST_KEPT, Math.floor(running * kept)));
  }

  const timers = [
    setInterval(look, EVERY_MS).unref(),
    // V8's own idle collections are put off (cli/garbage-collector.ts), so the last jobs' memory would stay taken.
    setInterval(() => runner.running === 0 && collectGarbage(), IDLE_COLLECTION_EVERY_MS).unref(),
  ];
  signal.addEventListener('abort', () => timers.forEach(clearInterval));
}

/** Of the heap, or of the container or machine, whichever is fuller. Garbage counts until it is collected. */
function memoryGauge(): () => number {
  const start = getHeapStatistics();
  const young = Math.min(start.heap_size_limit / 3, MOST_YOUNG_BYTES);
  const heapRoom = start.heap_size_limit - young - start.used_heap_size;
  const machine = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const machineRoom = machine * OWN_SHARE_OF_MACHINE - process.memoryUsage.rss();
  return () => {
    const now = getHeapStatistics();
    const heap = now.used_heap_size - start.used_heap_size;
    const buffers = now.external_memory - start.external_memory;
    return Math.max(heap / Math.max(heapRoom, 1), (heap + buffers) / Math.max(machineRoom, 1));
  };
}

let collect: (() => void) | undefined;

function collectGarbage(): void {
  setFlagsFromString('--expose-gc');
  collect ??= runInNewContext('gc') as () => void;
  collect();
}
