import { type CompiledQuery, type DatabaseConnection, type Dialect, Kysely, type QueryResult } from 'kysely';
import { Refusal } from '../domain/refusal.js';
import type { Database } from './tables.js';

/** The database cannot be used just now, through no fault of the query. */
export class DatabaseFault extends Refusal {
  constructor(
    message: string,
    /** The address, the password or the path is wrong, so waiting will not help. */
    readonly isMistake = false,
  ) {
    super('unavailable', message);
  }
}

export const DISK_FULL = "The database's disk is full.";

export interface Connection {
  query(sql: string, parameters: readonly unknown[]): Promise<{ rows: unknown[]; changed: number }>;
  release(): void;
}

/** All that differs between SQLite and PostgreSQL. */
export interface Engine {
  dialect: Omit<Dialect, 'createDriver'>;
  /** Column types. Ids must sort by their bytes, whatever the database's locale. */
  types: { id: string; bytes: string };
  begin: string;
  /** Keeps other processes from migrating until this transaction ends. */
  lockForMigration: string | undefined;
  /** Gives the space of deleted rows back. */
  reclaim: string;
  connect(): Promise<Connection>;
  /** Throws if the disk is known to be nearly full. */
  checkRoom(): Promise<void>;
  close(): Promise<void>;
}

class Session implements DatabaseConnection {
  constructor(readonly connection: Connection) {}

  async executeQuery<Row>({ sql, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
    const { rows, changed } = await this.connection.query(sql, parameters);
    return { rows: rows as Row[], numAffectedRows: BigInt(changed) };
  }

  streamQuery(): never {
    throw new Error('The archive reads in pages, so that no reader keeps a connection.');
  }
}

export function queryBuilderOn(engine: Engine): Database {
  const send = async (session: DatabaseConnection, sql: string): Promise<void> =>
    void (await (session as Session).connection.query(sql, []));
  return new Kysely({
    dialect: {
      ...engine.dialect,
      createDriver: () => ({
        init: async () => {},
        acquireConnection: async () => new Session(await engine.connect()),
        beginTransaction: (session) => send(session, engine.begin),
        commitTransaction: (session) => send(session, 'commit'),
        // A full disk or a lost connection has ended the transaction already, and that error is the one to tell.
        rollbackTransaction: (session) => send(session, 'rollback').catch(() => {}),
        releaseConnection: async (session) => (session as Session).connection.release(),
        destroy: () => engine.close(),
      }),
    },
  });
}
