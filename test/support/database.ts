import Sqlite from 'libsql';
import pg from 'pg';
import { findPostgres } from './find-postgres.js';

export type DatabaseKind = 'sqlite' | 'postgres';

/** For tests of what can differ between them. */
export const DATABASES: DatabaseKind[] = findPostgres() ? ['sqlite', 'postgres'] : ['sqlite'];

/** For all other tests. `TEST_DATABASE=postgres npx vitest run NAME` runs any of them on PostgreSQL. */
export const USUAL_DATABASE: DatabaseKind = process.env.TEST_DATABASE === 'postgres' ? 'postgres' : 'sqlite';

/** Looks into a pool's database, which tests otherwise know only through the API. */
// biome-ignore lint/suspicious/noExplicitAny: tests reach freely into the rows
export async function query(databaseUrl: string, sql: string): Promise<any[]> {
  if (databaseUrl.startsWith('sqlite:')) {
    const database = new Sqlite(databaseUrl.slice('sqlite:'.length));
    try {
      database.exec('pragma busy_timeout = 10000');
      const statement = database.prepare(sql);
      return statement.reader ? statement.all() : [statement.run()];
    } finally {
      database.close();
    }
  }
  const client = new pg.Client(databaseUrl);
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

const ID_COLUMNS = { batches: 'id', batch_rows: 'batch_id', jobs: 'id', logs: 'job_id', file_parts: 'file_id' };

/** What the database has of jobs, batches and files, as `table id`. */
export async function archivedIds(databaseUrl: string): Promise<string[]> {
  const selects = Object.entries(ID_COLUMNS).map(([table, id]) => `select '${table} ' || ${id} as name from ${table}`);
  return (await query(databaseUrl, selects.join(' union '))).map(({ name }) => name).sort();
}
