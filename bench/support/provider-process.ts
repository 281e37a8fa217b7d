// The stand-in provider, in a process of its own. A prompt starts with its job's tag, turns and delay.
import { type Call, type Reply, startStandIn } from '../../test/support/stand-in.js';

export interface Tally {
  billUsd: number;
  peakInFlight: number;
  refused: number;
  /** When each answered call arrived, by tag, in milliseconds since the epoch. */
  arrivals: Record<string, number[]>;
}

const requestsPerSecond = Number(process.argv[2]) || Number.POSITIVE_INFINITY;
let arrivals: Tally['arrivals'] = {};
let refused = 0;
const lastSecond: number[] = [];

function isOverRate(now: number): boolean {
  if (requestsPerSecond === Number.POSITIVE_INFINITY) return false;
  while ((lastSecond[0] ?? now) <= now - 1000) lastSecond.shift();
  if (lastSecond.length >= requestsPerSecond) return true;
  lastSecond.push(now);
  return false;
}

function reply({ prompt, turn, toolResults }: Call): Reply {
  const now = performance.timeOrigin + performance.now();
  if (isOverRate(now)) {
    refused++;
    return { status: 429, headers: { 'retry-after': '1' }, error: { message: 'Rate limit reached.' } };
  }
  const [tag = '', turns, delayMs] = prompt.split(' ', 3);
  arrivals[tag] ??= [];
  arrivals[tag].push(now);
  const paid = { inputTokens: 500, outputTokens: 100, delayMs: Number(delayMs) };
  if (turn < Number(turns)) return { ...paid, toolCalls: [{ name: 'lookup', arguments: { turn } }] };
  return { ...paid, text: `${toolResults.filter((result, i) => result === `record ${i + 1}`).length} records` };
}

const standIn = await startStandIn({ record: false, reply });
process.on('disconnect', () => process.exit());
process.on('message', () => {
  process.send?.({ billUsd: standIn.billUsd, peakInFlight: standIn.peakInFlight, refused, arrivals } satisfies Tally);
  standIn.reset();
  [arrivals, refused] = [{}, 0];
});
process.send?.(standIn.url);
