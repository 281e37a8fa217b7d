import { sql } from 'kysely';
import type { BatchRecord } from '../store/records.js';
import type { Database } from './tables.js';

export interface SizedRow {
  number: number;
  /** About how much reading it whole would take. */
  bytes: number;
}

/** The rows of batches as they were uploaded. Each is JSON that only becomes a job when its turn comes. */
export class ArchivedRows {
  constructor(private readonly db: Database) {}

  async read(batchId: string, numbers: readonly number[]): Promise<{ number: number; data: string }[]> {
    if (numbers.length === 0) return [];
    const query = this.db.selectFrom('batch_rows').select(['number', 'data']).where('batch_id', '=', batchId);
    // PostgreSQL has no statistics of a new batch, and without the range would read all of its rows to find these.
    const near = query.where('number', '>=', Math.min(...numbers)).where('number', '<=', Math.max(...numbers));
    return near.where('number', 'in', numbers).orderBy('number').execute();
  }

  async replace(batchId: string, number: number, data: string): Promise<void> {
    await this.db
      .updateTable('batch_rows')
      .set({ data })
      .where('batch_id', '=', batchId)
      .where('number', '=', number)
      .execute();
  }

  /** The rows in a range that are no jobs yet. Past `last_row` Redis knows of none, and its word counts. */
  nextToStart(batch: BatchRecord, after: number, upTo: number, limit: number): Promise<SizedRow[]> {
    return this.unstarted(batch, after, upTo).limit(limit).execute();
  }

  unstartedAmong(batch: BatchRecord, numbers: readonly number[]): Promise<SizedRow[]> {
    return this.unstarted(batch, 0, batch.total).where('batch_rows.number', 'in', numbers).execute();
  }

  list({ id, total }: BatchRecord, after: number, limit: number): Promise<SizedRow[]> {
    return this.withJobs(id, after, total)
      .select(['batch_rows.number', sql<number>`coalesce(jobs.bytes, batch_rows.bytes)`.as('bytes')])
      .limit(limit)
      .execute();
  }

  private unstarted({ id, last_row = 0 }: BatchRecord, after: number, upTo: number) {
    return this.withJobs(id, after, upTo)
      .select(['batch_rows.number', 'batch_rows.bytes'])
      .where((eb) => eb.or([eb('batch_rows.number', '>', last_row), eb('jobs.id', 'is', null)]));
  }

  private withJobs(batchId: string, after: number, upTo: number) {
    return this.db
      .selectFrom('batch_rows')
      .leftJoin('jobs', (join) =>
        join.onRef('jobs.batch_id', '=', 'batch_rows.batch_id').onRef('jobs.number', '=', 'batch_rows.number'),
      )
      .where('batch_rows.batch_id', '=', batchId)
      .where('batch_rows.number', '>', after)
      .where('batch_rows.number', '<=', upTo)
      .orderBy('batch_rows.number');
  }
}
