import type { Usage } from '../domain/job.js';
import type { Budget } from '../domain/job-request.js';
import { type Nanos, toNanos, toUsd } from '../domain/money.js';
import type { BatchStatus, JobStatus, PauseReason, StopReason } from '../domain/status.js';

// The fields of the scripts' records that are read outside them. An absent counter is zero, and money is in nanos.

type Counters<Name extends string> = Partial<Record<Name, number>>;

/** What is spent and not unconfirmed is what providers reported. */
export type Account = Counters<`${'budget' | 'spent' | 'held' | 'unconfirmed'}_${'usd' | 'tokens'}`> & { id: string };

interface Work
  extends Account,
    Counters<'turns' | 'tool_calls' | 'tool_errors' | 'cached' | 'output' | 'unconfirmed_calls'> {
  owner?: string;
  unpriced?: true;
  detail?: string;
  created_at: number;
  finished_at?: number;
}

export interface JobRecord extends Work {
  status: JobStatus;
  stop_reason?: StopReason;
  error_code?: string;
  batch?: string;
  row?: number;
  parent?: string;
  /** Sub-agents still at work. An empty map arrives as an empty array. */
  children?: Record<string, true>;
  /** The calls that its own caller owes an answer to, as JSON. */
  pending?: string;
  /** The number of its current queue entry. */
  wake: number;
  token?: string;
  reopened_by?: string;
  admitted?: true;
  started_at?: number;
}

export interface BatchRecord extends Work, Counters<JobStatus | `ended_${StopReason}` | 'ended_usd'> {
  /** Absent while it is uploaded or removed. */
  status?: BatchStatus;
  total: number;
  first?: number;
  /** Why it is paused. */
  cause?: PauseReason;
  cancel_cause?: 'request' | 'budget' | 'fault';
}

export interface PeriodRecord extends Account {
  per?: 'day' | 'month';
  period_end?: number;
  /** Only on the pool: why it is paused. */
  halt?: string;
}

/** Open jobs that are not rows of a batch, and batches, by status. */
export type TallyRecord = Counters<JobStatus | `batches_${BatchStatus}`>;

/** Totals for one model label. They only rise. */
export type ModelRecord = { id: string } & Counters<
  'turns' | 'input' | 'output' | 'cost' | 'unconfirmed_usd' | 'corrected_usd' | 'overruns' | `ended_${StopReason}`
>;

export interface StoredBudget {
  usd: Nanos | undefined;
  tokens: number | undefined;
}

export function storedBudget({ usd, tokens }: Budget): StoredBudget {
  return { usd: usd === undefined ? undefined : toNanos(usd), tokens };
}

export function budgetOf({ budget_usd, budget_tokens }: Account): Budget | null {
  if (budget_usd === undefined && budget_tokens === undefined) return null;
  return { usd: budget_usd === undefined ? undefined : toUsd(budget_usd), tokens: budget_tokens };
}

export function amountOf(
  account: Account & { unpriced?: true },
  kind: 'spent' | 'held',
): { usd: number | null; tokens: number } {
  return { usd: account.unpriced ? null : toUsd(account[`${kind}_usd`] ?? 0), tokens: account[`${kind}_tokens`] ?? 0 };
}

export function usageOf(work: Work): Usage {
  const { output = 0, spent_tokens = 0, unconfirmed_tokens = 0, spent_usd = 0, unconfirmed_usd = 0 } = work;
  const input = spent_tokens - unconfirmed_tokens - output;
  return {
    turns: work.turns ?? 0,
    tool_calls: work.tool_calls ?? 0,
    tool_errors: work.tool_errors ?? 0,
    input_tokens: input,
    cached_input_tokens: work.cached ?? 0,
    output_tokens: output,
    total_tokens: input + output,
    cost_usd: work.unpriced ? null : toUsd(spent_usd - unconfirmed_usd),
    unconfirmed_calls: work.unconfirmed_calls ?? 0,
  };
}

export function timeOf(ms: number): string;
export function timeOf(ms: number | undefined): string | null;
export function timeOf(ms: number | undefined): string | null {
  return ms === undefined ? null : new Date(ms).toISOString();
}
