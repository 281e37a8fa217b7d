import { sql } from 'kysely';
import type { JobStatus, StopReason } from '../domain/status.js';
import type { BatchRecord } from '../store/records.js';
import type { Database } from './tables.js';

export interface SizedRow {
  number: number;
  /** About how much reading it whole would take. */
  bytes: number;
}

export interface RowFilter {
  after: number;
  upTo: number;
  /** As the archive has it. Rows that are no jobs yet are `open`. */
  status?: JobStatus | 'open';
  stop_reasons?: readonly StopReason[];
  orUnstarted?: boolean;
}

/** The rows of batches as they were uploaded. Each is JSON that only becomes a job when its turn comes. */
export class ArchivedRows {
  constructor(private readonly db: Database) {}

  async read(batchId: string, numbers: readonly number[]): Promise<{ number: number; data: string }[]> {
    if (numbers.length === 0) return [];
    const query = this.db.selectFrom('batch_rows').select(['number', 'data']).where('batch_id', '=', batchId);
    return query.where('number', 'in', numbers).orderBy('number').execute();
  }

  async replace(batchId: string, number: number, data: string): Promise<void> {
    await this.db
      .updateTable('batch_rows')
      .set({ data })
      .where('batch_id', '=', batchId)
      .where('number', '=', number)
      .execute();
  }

  /** The rows after the batch's cursor that are no jobs yet. Past `last_row` Redis knows of none, and its word counts. */
  nextToStart({ id, cursor = 0, last_row = 0 }: BatchRecord, upTo: number, limit: number): Promise<SizedRow[]> {
    return this.withJobs(id, cursor, upTo)
      .select(['batch_rows.number', 'batch_rows.bytes'])
      .where((eb) => eb.or([eb('batch_rows.number', '>', last_row), eb('jobs.id', 'is', null)]))
      .limit(limit)
      .execute();
  }

  list(
    batchId: string,
    { after, upTo, status, stop_reasons, orUnstarted }: RowFilter,
    limit: number,
  ): Promise<SizedRow[]> {
    return this.withJobs(batchId, after, upTo)
      .select(['batch_rows.number', sql<number>`coalesce(jobs.bytes, batch_rows.bytes)`.as('bytes')])
      .where((eb) => {
        if (status === 'open') return eb('jobs.stop_reason', 'is', null);
        const matches = eb.and([
          ...(status ? [eb('jobs.status', '=', status)] : []),
          ...(stop_reasons ? [eb('jobs.stop_reason', 'in', stop_reasons)] : []),
        ]);
        return orUnstarted ? eb.or([matches, eb('jobs.id', 'is', null)]) : matches;
      })
      .limit(limit)
      .execute();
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
