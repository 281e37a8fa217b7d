// One connection to SQLite. Its calls block, for as long as a query or another process's write takes, so each has a thread.
import { closeSync, existsSync, openSync, statSync } from 'node:fs';
import { parentPort, workerData } from 'node:worker_threads';
import Sqlite from 'libsql';

export type Question = { sql: string; parameters: readonly unknown[] };
export type Answer = { rows: unknown[]; changed: number } | { code: string; message: string };

const WAIT_FOR_LOCKS = 'busy_timeout = 4000';
/** These take effect only before the first table. A job takes several KB, and each page is a write of its own. */
const FOR_A_NEW_FILE = ['page_size = 16384', 'auto_vacuum = full'];
const SETTINGS = [
  'journal_mode = wal',
  // In pages, which makes 4 MB.
  'wal_autocheckpoint = 250',
  'journal_size_limit = 16000000',
  // Redis drops work once it is committed here, so a commit must outlive a power cut.
  'synchronous = full',
];

let database: Sqlite.Database | undefined;

function open(path: string): Sqlite.Database {
  // It holds prompts and answers, so only its owner may read it.
  if (!existsSync(path)) closeSync(openSync(path, 'a', 0o600));
  const opened = new Sqlite(path);
  const settings = [WAIT_FOR_LOCKS, ...(statSync(path).size === 0 ? FOR_A_NEW_FILE : []), ...SETTINGS];
  for (const setting of settings) opened.exec(`pragma ${setting}`);
  return opened;
}

/**
 * libsql does not reset a statement that has failed. Until that is collected, its connection would go on reading the
 * database as it once was.
 */
function discardConnection(): void {
  const spoilt = database;
  database = undefined;
  // Closing waits for that collection too, and the write lock must not.
  if (spoilt?.inTransaction) spoilt.exec('rollback');
  spoilt?.close();
}

function answer({ sql, parameters }: Question): Answer {
  try {
    database ??= open(workerData);
    const statement = database.prepare(sql);
    const values = parameters.map((value) => (value instanceof Uint8Array ? Buffer.from(value) : value));
    if (statement.reader) return { rows: statement.all(values), changed: 0 };
    return { rows: [], changed: statement.run(values).changes };
  } catch (error) {
    discardConnection();
    const { code = '', message } = error as NodeJS.ErrnoException;
    return { code, message };
  }
}

parentPort?.on('message', (question: Question) => parentPort?.postMessage(answer(question)));
