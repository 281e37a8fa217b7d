import { readFileSync } from 'node:fs';
import type { Redis } from 'ioredis';

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] as number) + (sorted[sorted.length >> 1] as number)) / 2;
}

/** User and system time of all of a process's threads. Linux counts it in hundredths of a second. */
export function cpuSeconds(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]?.split(' ') ?? [];
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

export function memoryMb(pid: number, kind: 'VmRSS' | 'VmHWM' = 'VmRSS'): number {
  return Number(new RegExp(`${kind}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

export async function redisStats(redis: Redis) {
  const info = await redis.info();
  const stat = (name: string) => Number(new RegExp(`^${name}:(.*)`, 'm').exec(info)?.[1]);
  return {
    cpuSeconds: stat('used_cpu_sys') + stat('used_cpu_user'),
    bytesIn: stat('total_net_input_bytes'),
    memoryBytes: stat('used_memory') - stat('mem_not_counted_for_evict'),
  };
}

export function report(what: string, value: number, unit = ''): void {
  console.log(`  ${what}: ${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${unit}`.trimEnd());
}

/** Runs each of the trials in turn, round after round, so that a slow spell of the machine hits them all. */
export async function interleaved<Result>(rounds: number, trials: (() => Promise<Result>)[]): Promise<Result[][]> {
  const results = trials.map((): Result[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, trial] of trials.entries()) results[i]?.push(await trial());
  }
  return results;
}
