import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from './processes.js';
import type { RunningRole } from './stipend.js';

/** A clock for a pool's processes, which starts at `time` and which a test moves on. Start them with its `env`. */
export function calendarFrom(time: string) {
  const file = join(tempFolder(), 'offset');
  function set(to: string) {
    const offsetMs = Date.parse(to) - Date.now();
    writeFileSync(file, String(offsetMs));
    return offsetMs;
  }
  set(time);
  return {
    env: { CLOCK_OFFSET_FILE: file, NODE_OPTIONS: `--import ${new URL('shifted-clock.mjs', import.meta.url)}` },
    async moveTo(to: string, processes: RunningRole[]) {
      const offsetMs = set(to);
      for (const running of processes) running.signal('SIGUSR2');
      await Promise.all(processes.map((running) => running.waitForOutput(new RegExp(`moved by ${offsetMs}`))));
    },
  };
}
