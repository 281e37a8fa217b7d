// What format 1 kept in Redis, as far as the upgrade reads it.

import type { ResultColumns } from '../../domain/batch.js';
import type { AboutBatch, Obstacles } from '../../domain/batch-plan.js';
import type { JsonObject } from '../../domain/messages.js';
import type { Account, BatchRecord, JobRecord } from '../records.js';

export interface OldHold {
  usd: number;
  /** Its run has ended, and it counts as spent already. */
  charged?: true;
  unpriced?: true;
}

export interface OldJob extends Omit<JobRecord, 'kind' | 'generation'> {
  /** Today's `generation`. */
  wake: number;
  /** The account that paused it. */
  gate?: string;
  /** It is parked for its caller or its sub-agents. */
  awaiting?: true;
  holds?: Record<string, OldHold>;
  begun?: true;
  /** Today's `tool_limit`. */
  seats?: object;
  ended_usd?: number;
  ran_ms?: number;
  ran_since?: number;
  stepped_at?: number;
}

export interface OldBatch extends Omit<BatchRecord, 'kind' | 'label'> {
  halt?: string;
  halt_cause?: string;
}

export interface OldAbout extends AboutBatch, Obstacles {
  columns: ResultColumns;
  origin: JsonObject | undefined;
}

/** A key or the pool. Its totals are those of the period that ends at `period_end`. */
export interface OldStanding extends Account {
  per?: 'day' | 'month';
  period_end?: number;
  halt?: string;
}

/** Something of the OpenAI routes, which Redis was to expire. */
export interface Expiring {
  /** Its key, less the part that says its kind. */
  name: string;
  value: string;
  expiresAt: number;
}

/** An event whose webhook no worker had queued yet. */
export interface OldEvent {
  id: string;
  work: string;
  type: string;
  at: number;
}
