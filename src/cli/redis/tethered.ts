import { type ChildProcessWithoutNullStreams, type SpawnOptionsWithoutStdio, spawn } from 'node:child_process';

// The shell becomes the program. It leaves a watcher behind, which signals the program's group when our pipe closes.
const TETHER = 'exec 3<&0; (read _ <&3; kill -CONT 0; kill -TERM 0) >/dev/null 2>&1 & exec "$@" 3<&- </dev/null';

/**
 * Starts a program that gets SIGTERM when its `stdin` is closed, as happens however this process dies.
 * It has its own process group, so a Ctrl-C meant for this process does not reach it.
 */
export function spawnTethered(
  command: string,
  args: string[],
  options: SpawnOptionsWithoutStdio,
): ChildProcessWithoutNullStreams {
  return spawn('/bin/sh', ['-c', TETHER, 'tether', command, ...args], { ...options, detached: true });
}
