import { destination, type Logger, pino, stdTimeFunctions } from 'pino';
import type { Config } from './config/config.js';
import { hiderOf } from './config/secrets.js';

export type Log = Logger;

/** JSON lines on stderr. A person at a terminal gets only warnings and errors, as plain sentences. */
export function createLog(config: Pick<Config, 'secrets'>): Log {
  const isTerminal = process.stderr.isTTY;
  return pino(
    {
      level: isTerminal ? 'warn' : 'info',
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      // ioredis attaches the command to its errors, and with it prompts and replies.
      redact: { paths: ['err.command.args'], remove: true },
      hooks: { streamWrite: hiderOf(config.secrets) },
    },
    isTerminal ? { write: printSentence } : destination({ fd: process.stderr.fd, sync: true }),
  );
}

function printSentence(line: string): void {
  const { level, time, msg, err, pid: _pid, hostname: _hostname, ...fields } = JSON.parse(line);
  const details = Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  const cause = err?.message && err.message !== msg ? `(${err.message})` : '';
  const words = [new Date(time).toTimeString().slice(0, 8), `${level}:`, msg, cause, ...details];
  // Messages quote providers and tools, whose control characters must not drive the terminal.
  console.error(
    words
      .filter(Boolean)
      .join(' ')
      .replace(/\p{Cc}+/gu, ' '),
  );
}
