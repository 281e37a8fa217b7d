import type { Kysely } from 'kysely';
import type { BatchStatus, JobStatus, StopReason } from '../domain/status.js';

// Users' and models' text is stored only inside JSON, or `escaped` as it is there, since PostgreSQL refuses NUL.
// A `record` is the work's record from Redis. The columns beside it repeat what queries look for.

type Json = string;

export interface Tables {
  /** One row. */
  archive: { id: string; format: number; position: string };
  accounts: { id: string; record: Json };
  /** `owner` is empty text where there are no keys. */
  customers: { id: string; owner: string; name: string; record: Json };
  batches: {
    id: string;
    owner: string | null;
    customer: string | null;
    status: BatchStatus | 'uploading' | 'removed';
    /** An upload that has not been heard from by then is removed. */
    lease_until: number | null;
    idle_since: number | null;
    ended_at: number | null;
    idempotency: string | null;
    record: Json | null;
    spec: Json | null;
    about: Json | null;
    plan: Json | null;
    origin: Json | null;
  };
  batch_rows: { batch_id: string; number: number; bytes: number; data: Json };
  jobs: {
    id: string;
    batch_id: string | null;
    /** Only a row has one. */
    number: number | null;
    /** Only a sub-agent has one. */
    root_id: string | null;
    owner: string | null;
    /** A row has none here, as it is found through its batch. */
    customer: string | null;
    status: JobStatus;
    stop_reason: StopReason | null;
    /** Its deferred call; or the account that paused it or its batch's backlog, and its place there. */
    waits_for: string | null;
    place: number | null;
    idle_since: number | null;
    /** Only a job that is removed by itself has one. */
    ended_at: number | null;
    idempotency: string | null;
    /** What rows are picked by. `matched` is 1 or 0, and an unknown `cost` is null. */
    error: string | null;
    matched: number | null;
    turns: number;
    tool_errors: number;
    cost: number | null;
    bytes: number;
    record: Json;
    spec: Json;
    output: Json;
  };
  /** The entries of a job's log from `start` up to `stop`, as JSON Lines in Brotli. */
  logs: { job_id: string; start: number; stop: number; entries: Uint8Array };
  /** Sums, which outlive the work. A group that does not apply is empty text, and `day` counts from 1970. */
  spend: SpendGroups & SpendSums;
  /** The same in far fewer rows, for reports: with each month on its first day; and with no customers or batches. */
  spend_by_month: Tables['spend'];
  spend_by_key: Tables['spend'];
  /** What one portion of the feed told of the calls of a job and its sub-agents. Rows are added, and never changed. */
  calls: { root_id: string; lines: Json };
  /** Calls on the batch tier. One waits for a round, is in one, or has a result that its job has yet to get. */
  deferred_calls: {
    /** That of its hold. */
    id: string;
    job_id: string;
    /** Its batch, or empty text. */
    batch_id: string;
    /** As `provider:model`. */
    model: string;
    /** The start of its prompt, where another call should write that to the cache first. */
    shared_start: string | null;
    bytes: number;
    tokens: number;
    /** Its output has a cap, so its hold bounds it. SQLite has no booleans. */
    is_capped: 0 | 1;
    failures: number;
    /** It is not sent before then. */
    ready_at: number;
    round_id: string | null;
    terms: Json;
    result: Json | null;
  };
  /** Deflated. They are apart, since SQLite writes a whole row again for any change. */
  deferred_bodies: { id: string; body: Uint8Array };
  /** Deferred calls that go to a provider together, as one of its batches. */
  rounds: {
    id: string;
    batch_id: string;
    model: string;
    /** With `creating`, the provider may or may not have it. Once it is `over`, only its files are left to delete. */
    state: 'uploading' | 'creating' | 'sent' | 'cancelling' | 'over';
    calls: number;
    tokens: number;
    began_at: number;
    check_at: number;
    /** The provider's names for its file of requests, and for the round itself. */
    file_id: string | null;
    provider_id: string | null;
    /** Why it stands still, and how many looks at it in a row have failed. */
    failures: number;
    trouble: Json | null;
  };
  /** Events that have not been delivered yet. */
  webhooks: { id: string; url: string; body: Json; queue_at: number };
  /** Small things that expire. */
  objects: { kind: string; id: string; owner: string | null; expires_at: number; data: Json };
  file_parts: { file_id: string; number: number; expires_at: number; bytes: Uint8Array };
}

export const SPEND_GROUPS = ['day', 'owner', 'customer', 'batch', 'model', 'tier', 'tool'] as const;
export const SPEND_SUMS = [
  'calls',
  'input',
  'cached',
  'output',
  'cost',
  'unconfirmed_calls',
  'unconfirmed_tokens',
  'unconfirmed_usd',
  'written_off_usd',
  'unpriced_calls',
] as const;
export type SpendGroups = { day: number } & Record<Exclude<(typeof SPEND_GROUPS)[number], 'day'>, string>;
export type SpendSums = Record<(typeof SPEND_SUMS)[number], number>;

export type Database = Kysely<Tables>;

export function escaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

export function unescaped(stored: string): string {
  return JSON.parse(`"${stored}"`);
}

/** Both databases limit the parameters of one statement. */
export function inStatements<Item>(items: readonly Item[]): Item[][] {
  const SIZE = 500;
  return Array.from({ length: Math.ceil(items.length / SIZE) }, (_, i) => items.slice(i * SIZE, (i + 1) * SIZE));
}
