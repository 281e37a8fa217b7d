import { PostgresAdapter, PostgresIntrospector, PostgresQueryCompiler } from 'kysely';
import pg from 'pg';
import { type Connection, DatabaseFault, DISK_FULL, type Engine } from './engine.js';

const CONNECT_MS = 4000;
/** A server that has frozen closes no connection, and its callers must not wait for ever. */
const SILENCE_MS = 30_000;
const MIGRATION_LOCK = 7_847_363;

export function postgres(url: string): Engine {
  const types = new pg.TypeOverrides();
  // Times and sums of billionths fit a double.
  for (const type of [pg.types.builtins.INT8, pg.types.builtins.NUMERIC]) types.setTypeParser(type, Number);
  const pool = new pg.Pool({
    connectionString: url,
    application_name: 'stipend',
    connectionTimeoutMillis: CONNECT_MS,
    max: 5,
    types,
  });
  // A lost connection also fails its next query, which is where it is dealt with.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));

  async function connect(): Promise<Connection> {
    const client = await pool.connect().catch(rethrow);
    let isBroken = false;
    return {
      async query(sql, parameters) {
        const giveUp = setTimeout(() => client.end(), SILENCE_MS);
        try {
          const results = [await client.query(sql, parameters as unknown[])].flat();
          return { rows: results[0]?.rows ?? [], changed: results[0]?.rowCount ?? 0 };
        } catch (error) {
          // After a switchover, a new connection reaches the server that can be written.
          isBroken = true;
          return rethrow(error);
        } finally {
          clearTimeout(giveUp);
        }
      },
      release: () => client.release(isBroken),
    };
  }

  return {
    dialect: {
      createAdapter: () => new PostgresAdapter(),
      createQueryCompiler: () => new PostgresQueryCompiler(),
      createIntrospector: (db) => new PostgresIntrospector(db),
    },
    types: { id: 'text collate "C"', bytes: 'bytea' },
    // A process that freezes in a transaction must not keep the others from archiving.
    begin: "begin; set local idle_in_transaction_session_timeout = '10s'",
    lockForMigration: `select pg_advisory_xact_lock(${MIGRATION_LOCK})`,
    reclaim: 'vacuum (skip_locked) jobs, logs, batch_rows',
    connect,
    checkRoom: async () => {},
    close: () => pool.end(),
  };
}

/** The codes are PostgreSQL's classes of error, or else the socket's. */
function rethrow(error: unknown): never {
  const { code = '', message } = error as NodeJS.ErrnoException;
  if (code === '53100') throw new DatabaseFault(DISK_FULL);
  if (/^(28|3D|3F|42501)/.test(code)) throw new DatabaseFault(`The database refuses Stipend: ${message}.`, true);
  if (code === '25006') throw new DatabaseFault('The database is read-only.');
  if (/^(2[123]|42)/.test(code)) throw error;
  throw new DatabaseFault(`The database is not answering (${code.startsWith('E') ? code : message}).`);
}
