// Preloaded with --import. Moves Date.now by the milliseconds in CLOCK_OFFSET_FILE, which is read again on SIGUSR2.
import { readFileSync } from 'node:fs';

const realNow = Date.now;
const readOffset = () => Number(readFileSync(process.env.CLOCK_OFFSET_FILE, 'utf8'));
let offsetMs = readOffset();
Date.now = () => realNow() + offsetMs;
process.on('SIGUSR2', () => {
  offsetMs = readOffset();
  console.log(`Clock moved by ${offsetMs}.`);
});
