import type { SpawnOptionsWithoutStdio } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { spawnTethered } from '../../src/cli/redis/tethered.js';
import { until } from './until.js';

export type Process = ReturnType<typeof startProcess>;

/** Starts a program that cannot outlive the test run, even when that is killed. */
export function startProcess(command: string, args: string[], options: SpawnOptionsWithoutStdio) {
  const child = spawnTethered(command, args, options);
  const printed = { stdout: '', stderr: '', both: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      printed[stream] += text;
      printed.both += text;
    });
  }
  let hasEnded = false;
  /** The exit code, or the signal that ended it. */
  const exited = once(child, 'close').then(([code, signal]): number | string => {
    hasEnded = true;
    return code ?? signal;
  });

  return {
    pid: child.pid as number,
    exited,
    output: () => printed.both,
    stdout: () => printed.stdout,
    stderr: () => printed.stderr,
    signal: (signal: NodeJS.Signals) => void child.kill(signal),
    /** Sends the signal and waits for the end. */
    stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
    waitForOutput(pattern: RegExp) {
      return until(
        () => {
          const match = printed.both.match(pattern);
          if (!match && hasEnded) throw new Error(`It ended without printing ${pattern}:\n${printed.both}`);
          return match;
        },
        { what: `${command} to print ${pattern}` },
      );
    },
  };
}

/** A new folder, which is removed when the test run ends. */
export function tempFolder(): string {
  return mkdtempSync(join(tmpdir(), 't-'));
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
