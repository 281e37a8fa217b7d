import { fileURLToPath } from 'node:url';
import { startProcess } from '../processes.js';
import type { Stipend } from '../stipend.js';

type Pool = Pick<Stipend, 'postgres' | 'databaseUrl'>;
type Mend = () => Promise<unknown>;

const HOLD_WRITE_LOCK = `
  const database = (globalThis.kept = new (require('libsql'))(process.argv[1]));
  database.exec('pragma busy_timeout = 60000; begin immediate');
  console.log('Locked.');
  setInterval(() => {}, 60000);`;

/** The nearest that SQLite comes to an outage: another process keeps its write lock, and is killed in the end. */
async function lockSqlite({ databaseUrl }: Pool): Promise<Mend> {
  const holder = startProcess(process.execPath, ['-e', HOLD_WRITE_LOCK, databaseUrl.slice('sqlite:'.length)], {
    cwd: fileURLToPath(new URL('.', import.meta.url)),
  });
  await holder.waitForOutput(/Locked/);
  return () => holder.stop('SIGKILL');
}

export async function killDatabase(pool: Pool): Promise<Mend> {
  if (!pool.postgres) return lockSqlite(pool);
  await pool.postgres.kill();
  return pool.postgres.restart;
}

export async function freezeDatabase(pool: Pool): Promise<Mend> {
  const { postgres } = pool;
  if (!postgres) return lockSqlite(pool);
  postgres.freeze();
  return async () => postgres.thaw();
}
