import { type Compilable, sql } from 'kysely';
import { stringifyJson } from '../domain/json.js';
import type { BatchRecord } from '../store/records.js';
import type { Database } from './tables.js';

export interface SizedRow {
  number: number;
  /** About how much reading it whole would take. */
  bytes: number;
}

/**
 * Null for a row that is no job. It asks by the job's id, as `rowId` writes it. PostgreSQL takes a batch that is newer
 * than its statistics to have one row, and by any other way may read all the batch's jobs again for each.
 */
const BYTES_OF_ITS_JOB = sql<number | null>`(
  select jobs.bytes from jobs where jobs.id = 'job_' || substr(batch_rows.batch_id, length('batch_') + 1) || '_'
    || substr('00000', length(cast(batch_rows.number as text))) || batch_rows.number)`;

/** What erasing a row leaves of it. */
export function blankRow(db: Database, batchId: string, number: number, custom_id: string | null): Compilable {
  const data = stringifyJson({ fields: { custom_id } });
  return db.updateTable('batch_rows').set({ data }).where('batch_id', '=', batchId).where('number', '=', number);
}

/** The rows of batches as they were uploaded. Each is JSON that only becomes a job when its turn comes. */
export class ArchivedRows {
  constructor(private readonly db: Database) {}

  async read(batchId: string, numbers: readonly number[]): Promise<{ number: number; data: string }[]> {
    if (numbers.length === 0) return [];
    // PostgreSQL has no statistics of a new batch, and without the range would read all of its rows to find these.
    const near = this.inRange(batchId, Math.min(...numbers) - 1, Math.max(...numbers));
    return near.select(['number', 'data']).where('number', 'in', numbers).execute();
  }

  async blank(batchId: string, number: number, customId: string | null): Promise<void> {
    await this.db.executeQuery(blankRow(this.db, batchId, number, customId).compile());
  }

  /** The rows in a range that are no jobs yet. Past `last_row` Redis knows of none, and its word counts. */
  nextToStart(batch: BatchRecord, after: number, upTo: number, limit: number): Promise<SizedRow[]> {
    return this.unstarted(batch, after, upTo).limit(limit).execute();
  }

  unstartedAmong(batch: BatchRecord, numbers: readonly number[]): Promise<SizedRow[]> {
    return this.unstarted(batch, 0, batch.total).where('batch_rows.number', 'in', numbers).execute();
  }

  list({ id, total }: BatchRecord, after: number, limit: number): Promise<SizedRow[]> {
    return this.inRange(id, after, total)
      .select(['batch_rows.number', sql<number>`coalesce(${BYTES_OF_ITS_JOB}, batch_rows.bytes)`.as('bytes')])
      .limit(limit)
      .execute();
  }

  private unstarted({ id, last_row = 0 }: BatchRecord, after: number, upTo: number) {
    return this.inRange(id, after, upTo)
      .select(['batch_rows.number', 'batch_rows.bytes'])
      .where((eb) => eb.or([eb('batch_rows.number', '>', last_row), eb(BYTES_OF_ITS_JOB, 'is', null)]));
  }

  private inRange(batchId: string, after: number, upTo: number) {
    return this.db
      .selectFrom('batch_rows')
      .where('batch_rows.batch_id', '=', batchId)
      .where('batch_rows.number', '>', after)
      .where('batch_rows.number', '<=', upTo)
      .orderBy('batch_rows.number');
  }
}
