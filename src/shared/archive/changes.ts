import { type Compilable, type CompiledQuery, sql } from 'kysely';
import { monthAround } from '../domain/days.js';
import type { JobSpec } from '../domain/job-request.js';
import { parseJson, stringifyJson } from '../domain/json.js';
import type { BatchRecord, CustomerRecord, JobRecord, SpendLine, StandingRecord } from '../store/records.js';
import { callRows } from './calls.js';
import { customerRow } from './customers.js';
import { columnsOf } from './jobs.js';
import type { LogPiece } from './logs.js';
import type { StoredHook } from './outbox.js';
import { blankRow } from './rows.js';
import { type Database, escaped, inStatements, SPEND_GROUPS, SPEND_SUMS, type Tables } from './tables.js';

/** A portion of the feed, with each record as it was last. Work that has only its record is in the archive already. */
export interface Changes {
  accounts: StandingRecord[];
  customers: CustomerRecord[];
  batches: { record: BatchRecord; spec?: string; about?: string }[];
  jobs: { record: JobRecord; content?: { spec: string; output: string } }[];
  logs: LogPiece[];
  spend: SpendLine[];
  hooks: StoredHook[];
}

/** Changes that are ready to be written. */
export type Statements = readonly CompiledQuery[];

const JOB_STATE = [
  ...['status', 'stop_reason', 'waits_for', 'place', 'idle_since', 'ended_at', 'record'],
  ...['error', 'matched', 'turns', 'tool_errors', 'cost'],
];

export class ChangeWriter {
  constructor(private readonly db: Database) {}

  prepare(changes: Changes): Statements {
    return statementsFor(this.db, changes);
  }

  /** Writes changes together with the position that they reach. False if another process has moved on from `from`. */
  apply(statements: Statements, from: string, to: string): Promise<boolean> {
    return this.db.transaction().execute(async (tx) => {
      const moved = await tx
        .updateTable('archive')
        .set({ position: to })
        .where('position', '=', from)
        .executeTakeFirst();
      if (moved.numUpdatedRows === 0n) return false;
      for (const statement of statements) await tx.executeQuery(statement);
      return true;
    });
  }
}

export async function writeChanges(tx: Database, changes: Partial<Changes>): Promise<void> {
  for (const statement of statementsFor(tx, changes)) await tx.executeQuery(statement);
}

function statementsFor(db: Database, changes: Partial<Changes>): Statements {
  const { accounts = [], customers = [], batches = [], jobs = [], logs = [], spend = [], hooks = [] } = changes;
  const accountRows = accounts.map((account) => ({ id: account.id, record: JSON.stringify(account) }));
  const hookRows = hooks.map(({ id, url, ...event }) => ({
    id,
    // As it was given, it may hold a character that PostgreSQL refuses.
    url: new URL(url).href,
    body: stringifyJson(event),
    queue_at: 0,
  }));
  return [
    ...upsert(db, 'accounts', accountRows, ['id'], replaced(['record'])),
    ...upsert(db, 'customers', customers.map(customerRow), ['id'], replaced(['record'])),
    ...batches.map((batch) => writeBatch(db, batch)),
    ...writeJobs(db, jobs),
    ...upsert(db, 'logs', logs, ['job_id', 'start'], replaced(['stop', 'entries'])),
    ...inStatements(callRows(spend)).map((some) => db.insertInto('calls').values(some)),
    ...deleteRemoved(db, jobs),
    ...blankErasedRows(db, jobs),
    ...writeSpend(db, spend),
    ...upsert(db, 'webhooks', hookRows, ['id'], replaced(['body'])),
  ].map((statement) => statement.compile());
}

function writeBatch(db: Database, { record, spec, about }: Changes['batches'][number]): Compilable {
  return db
    .updateTable('batches')
    .set({
      owner: record.owner ?? null,
      customer: record.customer ? escaped(record.customer) : null,
      status: record.removed ? 'removed' : record.status,
      idle_since: record.idle_since ?? null,
      ended_at: record.finished_at ?? null,
      idempotency: record.idempotency ?? null,
      record: JSON.stringify(record),
      spec,
      about,
    })
    .where('id', '=', record.id);
}

function writeJobs(db: Database, jobs: Changes['jobs']): Compilable[] {
  const whole: Tables['jobs'][] = [];
  const updates: Compilable[] = [];
  for (const { record, content } of jobs) {
    const columns = columnsOf(record);
    if (content) whole.push(Object.assign(columns, content, { bytes: content.spec.length + content.output.length }));
    else if (!record.removed) updates.push(db.updateTable('jobs').set(columns).where('id', '=', record.id));
  }
  return [...upsert(db, 'jobs', whole, ['id'], replaced([...JOB_STATE, 'spec', 'output', 'bytes'])), ...updates];
}

function deleteRemoved(db: Database, jobs: Changes['jobs']): Compilable[] {
  const removed = jobs.filter(({ record }) => record.removed || record.erased).map(({ record }) => record.id);
  return inStatements(removed).flatMap((ids) => [
    db.deleteFrom('logs').where('job_id', 'in', db.selectFrom('jobs').select('id').where('root_id', 'in', ids)),
    db.deleteFrom('logs').where('job_id', 'in', ids),
    db.deleteFrom('calls').where('root_id', 'in', ids),
    db.deleteFrom('jobs').where('root_id', 'in', ids),
    db.deleteFrom('jobs').where('id', 'in', ids).where('number', 'is', null),
  ]);
}

/** The uploaded row goes in the same transaction as the transcript, so that no crash leaves one without the other. */
function blankErasedRows(db: Database, jobs: Changes['jobs']): Compilable[] {
  return jobs.flatMap(({ record: { erased, batch, row }, content }) => {
    if (!erased || !batch || !row || !content) return [];
    return blankRow(db, batch, row, parseJson<Partial<JobSpec>>(content.spec).custom_id ?? null);
  });
}

function writeSpend(db: Database, lines: SpendLine[]): Compilable[] {
  const spend = sumsOf(lines);
  for (const sum of spend) for (const name of SPEND_GROUPS) if (name !== 'day') sum[name] = escaped(sum[name]);
  const tables = [
    ['spend', spend],
    ['spend_by_month', sumsOf(spend.map((sum) => ({ ...sum, day: monthAround(sum.day)[0] })))],
    ['spend_by_key', sumsOf(spend.map((sum) => ({ ...sum, customer: '', batch: '' })))],
  ] as const;
  return tables.flatMap(([table, rows]) => {
    const added = SPEND_SUMS.map((name) => [name, sql.raw(`${table}.${name} + excluded.${name}`)]);
    return upsert(db, table, rows, SPEND_GROUPS, Object.fromEntries(added));
  });
}

function sumsOf(lines: Partial<Tables['spend']>[]): Tables['spend'][] {
  const sums = new Map<string, Tables['spend']>();
  let sum: Tables['spend'] | undefined;
  for (const line of lines) {
    // Most lines belong with the one before.
    if (!sum || SPEND_GROUPS.some((name) => sum?.[name] !== (line[name] ?? ''))) {
      const groups = SPEND_GROUPS.map((name) => [name, line[name] ?? '']);
      const key = JSON.stringify(groups);
      sum =
        sums.get(key) ?? (Object.fromEntries([...groups, ...SPEND_SUMS.map((name) => [name, 0])]) as Tables['spend']);
      sums.set(key, sum);
    }
    for (const name of SPEND_SUMS) sum[name] += line[name] ?? 0;
  }
  return [...sums.values()];
}

function replaced(columns: string[]): object {
  return Object.fromEntries(columns.map((name) => [name, sql.ref(`excluded.${name}`)]));
}

function upsert<Name extends keyof Tables>(
  db: Database,
  table: Name,
  rows: readonly Tables[Name][],
  key: readonly (keyof Tables[Name])[],
  onConflict: object,
): Compilable[] {
  // The builder's types cannot follow a table that is a parameter. This function's own do.
  return inStatements(rows).map((some) =>
    db
      .insertInto(table as 'accounts')
      .values(some as Tables['accounts'][])
      .onConflict((conflict) => conflict.columns(key as readonly 'id'[]).doUpdateSet(onConflict)),
  );
}
