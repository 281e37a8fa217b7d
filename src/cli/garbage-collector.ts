import { setFlagsFromString } from 'node:v8';

/** V8's defaults suit a browser. A server here has thousands of calls that each wait a while, and then are over. */
export function tuneGarbageCollector(): void {
  // On a roomy machine V8 lets the heap grow to four times what is alive, which looks like a leak and can meet a limit.
  // This allows three times. Less would cost CPU, in more full collections.
  setFlagsFromString('--heap-growing-percent=200');
  // New objects are collected only when their space is full, since each collection copies all the calls under way.
  setFlagsFromString('--no-minor-gc-task');
  // Whatever waits for a call looks long-lived. Made in the old generation, it would keep each reply alive after it.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // V8 takes a process that waits for its calls for an idle one, shrinks its heap and drops its compiled code. That
  // cannot be switched off once Node runs, but it can be put off for as long as V8 can count.
  setFlagsFromString(`--gc-memory-reducer-start-delay-ms=${2 ** 31 - 1}`);
}
