import { randomUUID } from 'node:crypto';
import { sql } from 'kysely';
import { StartupError } from '../config/startup-error.js';
import type { Engine } from './engine.js';
import type { Database } from './tables.js';

type Migration = (types: Engine['types']) => string[];

/** By the format that each leads to. Format 1 had no database. */
const MIGRATIONS = new Map<number, Migration>([
  [
    2,
    ({ id, bytes }) => [
      `create table accounts (id ${id} primary key, record text not null)`,

      `create table customers (id ${id} primary key, owner ${id} not null, name ${id} not null, record text not null)`,
      'create index customers_by_name on customers (name)',
      'create index customers_of_owner on customers (owner, name)',

      `create table batches (
        id ${id} primary key, owner text, customer text, status text not null,
        lease_until bigint, idle_since bigint, ended_at bigint, idempotency text,
        record text, spec text, about text, plan text, origin text)`,
      'create index batches_of_owner on batches (owner, id)',
      'create index batches_of_customer on batches (customer, id) where customer is not null',
      'create index batches_by_status on batches (status, ended_at)',
      'create index batches_by_idempotency on batches (idempotency) where idempotency is not null',

      `create table batch_rows (
        batch_id ${id} not null, number integer not null, bytes integer not null, data text not null,
        primary key (batch_id, number))`,

      `create table jobs (
        id ${id} primary key, batch_id ${id}, number integer, root_id ${id}, owner text, customer text,
        status text not null, stop_reason text, waits_for text, place bigint,
        idle_since bigint, ended_at bigint, idempotency text, bytes integer not null,
        error text, matched integer, turns integer not null, tool_errors integer not null, cost bigint,
        output text not null, record text not null, spec text not null)`,
      // All are partial, so that an ended row, of which there are millions, is only in the first two.
      'create index jobs_of_batch on jobs (batch_id, number) where batch_id is not null',
      'create index jobs_by_status on jobs (batch_id, status, number, stop_reason) where number is not null',
      'create index jobs_open on jobs (batch_id, number) where stop_reason is null',
      'create index jobs_single on jobs (id) where number is null',
      'create index jobs_single_by_status on jobs (status, id) where number is null',
      'create index jobs_single_of_owner on jobs (owner, id) where number is null',
      'create index jobs_of_customer on jobs (customer, id) where customer is not null',
      'create index jobs_of_root on jobs (root_id) where root_id is not null',
      'create index jobs_waiting on jobs (waits_for, place) where waits_for is not null',
      'create index jobs_idle on jobs (idle_since) where idle_since is not null',
      'create index jobs_ended on jobs (ended_at) where ended_at is not null',
      'create index jobs_by_idempotency on jobs (idempotency) where idempotency is not null',

      `create table logs (
        job_id ${id} not null, start integer not null, stop integer not null, entries ${bytes} not null,
        primary key (job_id, start))`,

      ...['spend', 'spend_by_month', 'spend_by_key'].map(
        (name) => `create table ${name} (
        day integer not null, owner ${id} not null, customer ${id} not null, batch ${id} not null,
        model ${id} not null, tier ${id} not null, tool ${id} not null,
        calls bigint not null, input bigint not null, cached bigint not null, output bigint not null,
        cost bigint not null, unconfirmed_calls bigint not null, unconfirmed_tokens bigint not null,
        unconfirmed_usd bigint not null, written_off_usd bigint not null, unpriced_calls bigint not null,
        primary key (day, owner, customer, batch, model, tier, tool))`,
      ),

      'create index spend_of_batch on spend (batch)',
      'create index spend_by_month_of_batch on spend_by_month (batch)',

      `create table calls (root_id ${id} not null, lines text not null)`,
      'create index calls_of_root on calls (root_id)',

      `create table deferred_calls (
        id ${id} primary key, job_id ${id} not null, batch_id ${id} not null, model ${id} not null, shared_start text,
        bytes integer not null, tokens integer not null, is_capped integer not null, failures integer not null, ready_at bigint not null,
        round_id ${id}, terms text not null, result text)`,
      'create index deferred_waiting on deferred_calls (model, batch_id, ready_at) where round_id is null and result is null',
      'create index deferred_in_round on deferred_calls (round_id, id) where round_id is not null',
      'create index deferred_returned on deferred_calls (ready_at) where round_id is null and result is not null',
      `create table deferred_bodies (id ${id} primary key, body ${bytes} not null)`,
      `create table rounds (
        id ${id} primary key, batch_id ${id} not null, model ${id} not null, state text not null,
        calls integer not null, tokens bigint not null, began_at bigint not null, check_at bigint not null,
        file_id text, provider_id text, failures integer not null, trouble text)`,

      `create table webhooks (id ${id} primary key, url text not null, body text not null, queue_at bigint not null)`,
      'create index webhooks_to_queue on webhooks (queue_at, id)',

      `create table objects (
        kind text not null, id ${id} not null, owner text, expires_at bigint not null, data text not null,
        primary key (kind, id))`,
      'create index objects_by_expiry on objects (expires_at)',

      `create table file_parts (
        file_id ${id} not null, number integer not null, expires_at bigint not null, bytes ${bytes} not null,
        primary key (file_id, number))`,
      'create index file_parts_by_expiry on file_parts (expires_at)',
    ],
  ],
]);

const LATEST = Math.max(...MIGRATIONS.keys());

/** Brings the tables up to date, whole or not at all. A database that is up to date is only read. */
export async function migrate(db: Database, engine: Engine): Promise<void> {
  const found = await formatOf(db).catch(() => undefined);
  if (found === LATEST) return;
  await db.transaction().execute(async (tx) => {
    const run = (statement: string): Promise<unknown> => sql.raw(statement).execute(tx);
    if (engine.lockForMigration) await run(engine.lockForMigration);
    await run('create table if not exists archive (id text not null, format integer not null, position text not null)');
    const format = await formatOf(tx);
    if (format === undefined)
      await tx.insertInto('archive').values({ id: randomUUID(), format: 0, position: '0-0' }).execute();
    else if (format > LATEST) {
      throw new StartupError(
        `The database has format ${format} and this Stipend reads format ${LATEST}; run the version that wrote it, or a later one.`,
      );
    }
    for (const [target, statements] of MIGRATIONS) {
      if (target > (format ?? 0)) for (const statement of statements(engine.types)) await run(statement);
    }
    await tx.updateTable('archive').set({ format: LATEST }).execute();
  });
}

async function formatOf(db: Database): Promise<number | undefined> {
  return (await db.selectFrom('archive').select('format').executeTakeFirst())?.format;
}
