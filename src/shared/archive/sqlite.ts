import { once } from 'node:events';
import { statfs } from 'node:fs/promises';
import { dirname } from 'node:path';
import { Worker } from 'node:worker_threads';
import { SqliteAdapter, SqliteIntrospector, SqliteQueryCompiler } from 'kysely';
import { type Connection, DatabaseFault, DISK_FULL, type Engine } from './engine.js';
import type { Answer, Question } from './sqlite-thread.js';

const THREAD = new URL('../../../dist/shared/archive/sqlite-thread.js', import.meta.url);
const MAX_THREADS = 3;
/** Kept free for the calls in flight, and for deleting, which takes room before it gives any. */
const RESERVE_BYTES = 64 * 1024 * 1024;

export function sqlite(path: string): Engine {
  const threads: Worker[] = [];
  const idle: Worker[] = [];
  const waiting: ((thread: Worker) => void)[] = [];

  function startThread(): Worker | undefined {
    if (threads.length === MAX_THREADS) return undefined;
    // A small heap is collected often, and only a collection frees SQLite's side of a statement.
    const thread = new Worker(THREAD, { workerData: path, resourceLimits: { maxYoungGenerationSizeMb: 2 } });
    threads.push(thread);
    return thread;
  }

  async function connect(): Promise<Connection> {
    const thread = idle.pop() ?? startThread() ?? (await new Promise<Worker>((resolve) => waiting.push(resolve)));
    return {
      async query(sql, parameters) {
        thread.postMessage({ sql, parameters } satisfies Question);
        const [answer] = (await once(thread, 'message')) as [Answer];
        if ('code' in answer) throw errorOf(answer);
        return answer;
      },
      release: () => (waiting.length > 0 ? waiting.shift()?.(thread) : idle.push(thread)),
    };
  }

  return {
    dialect: {
      createAdapter: () => new SqliteAdapter(),
      createQueryCompiler: () => new SqliteQueryCompiler(),
      createIntrospector: (db) => new SqliteIntrospector(db),
    },
    types: { id: 'text', bytes: 'blob' },
    // A transaction that began by reading could not wait for another's write.
    begin: 'begin immediate',
    lockForMigration: undefined,
    reclaim: 'pragma wal_checkpoint(truncate)',
    connect,
    async checkRoom() {
      const { bavail, blocks, bsize } = await statfs(dirname(path));
      if (bavail * bsize < Math.min(RESERVE_BYTES, (blocks * bsize) / 10)) throw new DatabaseFault(DISK_FULL);
    },
    close: async () => void (await Promise.all(threads.map((thread) => thread.terminate()))),
  };
}

function errorOf({ code, message }: Extract<Answer, { code: string }>): Error {
  if (/^(SQLITE_FULL|ENOSPC|SQLITE_IOERR_SHMSIZE)/.test(code)) return new DatabaseFault(DISK_FULL);
  if (/^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(code))
    return new DatabaseFault('Another process keeps the database locked.');
  if (/^SQLITE_(ERROR|CONSTRAINT|MISMATCH|RANGE|TOOBIG)/.test(code)) return new Error(message);
  return new DatabaseFault(
    `The database's file cannot be used (${code || message}).`,
    !code.startsWith('SQLITE_IOERR'),
  );
}
