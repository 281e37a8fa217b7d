import type { PausingBudget } from '../domain/job.js';
import type { Nanos } from '../domain/money.js';
import type { BatchStatus, JobStatus, PauseReason, StopReason } from '../domain/status.js';

// The fields of the scripts' records that are read outside them. An absent counter is zero, and money is in nanos.

type Counters<Name extends string> = Partial<Record<Name, number>>;

/** What is spent and not unconfirmed is what providers reported. */
export type Totals = Counters<`${'spent' | 'unconfirmed'}_${'usd' | 'tokens'}` | 'unconfirmed_calls'>;

/** Whatever pays for calls: a job, a batch, a customer, a key or the pool. */
export interface Account extends Totals, Counters<`${'budget' | 'held'}_${'usd' | 'tokens'}`> {
  id: string;
  /** The calls under it that wait for a round of a provider's batch API. */
  deferred_calls?: number;
  /** Present while calls wait for room in its budget. */
  waitlists?: object;
  /** How many jobs it has ever paused. */
  tickets?: number;
  /** The last of them that is being let go. */
  released_tickets?: number;
}

export interface Work
  extends Account,
    Counters<'turns' | 'tool_calls' | 'tool_errors' | 'context_trims' | 'fallbacks' | 'cached' | 'output'> {
  /** Rises each time that the record goes on the feed. */
  version?: number;
  owner?: string;
  /** Its model, as metrics name it. A batch has that of its first row. */
  label: string;
  unpriced?: true;
  hooked?: true;
  detail?: string;
  /** The provider or tool that it last had to wait for, as `provider:<name>` or `tool:<name>`. */
  waits_at?: string;
  /** With the label, this says which other jobs it is likely to resemble. */
  agent?: string;
  /** The name of its customer. Only a single job or a batch has `payer`, the id of that customer's account. */
  customer?: string;
  payer?: string;
  /** Digests of its Idempotency-Key and of the request that came with it. */
  idempotency?: string;
  fingerprint?: string;
  created_at: number;
  idle_since?: number;
  finished_at?: number;
  removed?: true;
}

export interface JobRecord extends Work {
  kind: 'job';
  status: JobStatus;
  stop_reason?: StopReason;
  error_code?: string;
  /** The model of its last reply. */
  answered_by?: string;
  reused_from?: string;
  /** It counts in its batch's `to_reuse` until it ends. */
  may_reuse?: boolean;
  /** 1 or 0, since a false field is not sent to the scripts. */
  matched?: number;
  /** What a row's last try cost, from when it began afresh. */
  ended_usd?: Nanos;
  /** For a row: the `revision` of its batch that it runs with. `ran_under` is the same once it counts towards the mean. */
  revision?: number;
  ran_under?: number;
  /** It ended unanswered, before it had cost anything. */
  never_ran?: true;
  batch?: string;
  row?: number;
  parent?: string;
  /** The job at the top, for a sub-agent. */
  root?: string;
  depth?: number;
  /** Sub-agents still at work. An empty map arrives as an empty array. */
  children?: Record<string, true>;
  /** The calls that its own caller owes an answer to, as JSON. */
  pending?: string;
  /** The holds of its own deferred calls, by id, and the call that it waits for. */
  deferred?: Record<string, { usd: Nanos; tokens: number }>;
  awaits_call?: string;
  /** The `resumes` of its batch and the pool together, when it last deferred a call. */
  resumes_when_deferred?: number;
  /** Rises each time that it parks or ends, which makes its older queue entries stale. */
  generation: number;
  token?: string;
  reopened_by?: string;
  paused_by?: string;
  /** The kind of account whose budget has paused it or its sub-agent, and when that turns. */
  short_of?: PausingBudget['of'];
  paused_until?: number;
  ticket?: number;
  in_backlog?: true;
  started_at?: number;
  /** The length of its log. Redis has the entries from `log_start` on, which take about `log_bytes`. */
  logged?: number;
  log_start?: number;
  log_bytes?: number;
  /** Where it is large. */
  spec_bytes?: number;
  erased?: true;
}

/** What a batch's ended rows add up to. The scripts keep it, in lib/outcomes.lua. */
export interface Outcomes extends Counters<`ended_${StopReason}` | 'matched' | 'compared' | 'never_ran'> {
  /** The cost of their last tries, and of all tries before a retry. */
  ended_usd?: Nanos;
  earlier_usd?: Nanos;
  /** The last tries that make the mean: their number, their cost, and the sum of its squares in dollars. */
  ran_rows?: number;
  ran_usd?: Nanos;
  ran_squares?: number;
  /** Completed rows whose answer is an earlier row's. */
  reused?: number;
  /** By code. An empty map arrives as an empty array. */
  failed_with?: Record<string, { count: number; message?: string; row?: number }>;
  several_models?: true;
  has_previous_output?: true;
}

export interface BatchRecord extends Work, Outcomes, Counters<JobStatus | 'admitted'> {
  kind: 'batch';
  status: BatchStatus;
  total: number;
  /** How many rows its trial has, until that is over. */
  first?: number;
  sample?: number;
  /** Rows that are still to take an earlier batch's answer. */
  to_reuse?: number;
  /** How often a retry in its trial has changed the question or the price. */
  revision?: number;
  /** Ended rows that ran before the question was last changed. */
  outdated_rows?: number;
  guessed_mean?: Nanos;
  /** How far its rows have become jobs. It passes through the sample first, and then through the whole file. */
  cursor?: number;
  /** The last row that has, which is further on if one was cancelled before its turn. */
  last_row?: number;
  /** Rows that have not. They count as queued. */
  unstarted?: number;
  /** Queued jobs that wait for their turn in the archive. */
  returning?: number;
  /** Its jobs that wait for room at a budget, a provider or a tool. */
  waitlisted?: number;
  /** Its rows that are in Redis. */
  present?: number;
  /** Its next row waits until a shared budget has room to finish it. */
  waits_for_room?: true;
  never_pause?: true;
  has_hooked_rows?: true;
  /** The providers and tools that have worked for it, by their breakers' ids. */
  served_by?: Record<string, true>;
  /** Why it may make no calls, until it is continued. */
  halt?: string;
  /** How often it has been continued. */
  resumes?: number;
  /** Why it is paused. */
  cause?: PauseReason;
  /** The kind of account whose budget last paused a row, and when that turns. */
  short_of?: PausingBudget['of'];
  short_until?: number;
  cancel_cause?: 'request' | 'budget' | 'fault';
  cancel_detail?: string;
  cancelled_at?: number;
}

/** An account's totals are for all time, and `before_…` are what they were when the day and month began. */
export interface Periods {
  day: number;
  month: number;
  next_month: number;
  before_day: Totals;
  before_month: Totals;
}

/** Without `per`, it is for all time. */
export interface StoredCustomerBudget {
  usd: Nanos;
  per?: 'day' | 'month';
}

/** It is in Redis only while it has work there. One that is new has no periods yet. */
export interface CustomerRecord extends Account, Partial<Periods> {
  kind: 'customer';
  version?: number;
  owner?: string;
  /** Its name. */
  customer: string;
  own_budget?: StoredCustomerBudget;
  /** How many jobs its budget has paused, in either store. */
  paused_jobs?: number;
  /** Its single jobs and batches that are in Redis. */
  present?: number;
}

/** A key or the pool. */
export interface StandingRecord extends Account, Periods {
  kind: 'key' | 'pool';
  per?: 'day' | 'month';
  /** For each customer under it that has no budget of its own. */
  customer_budget?: StoredCustomerBudget;
  /** Only on the pool: why it is paused, and how often it has been continued. */
  halt?: string;
  resumes?: number;
  /** Only on the pool: how many there have been. */
  write_offs?: number;
}

/** Open jobs that are not rows of a batch, and batches, by status. */
export type TallyRecord = { id: 'tally'; kind: 'tally' } & Counters<JobStatus | `batches_${BatchStatus}`>;

/** Totals for one model label. They only rise. */
export type ModelRecord = { id: string } & Counters<
  'turns' | 'input' | 'output' | 'cost' | 'unconfirmed_usd' | 'corrected_usd' | 'overruns' | `ended_${StopReason}`
>;

/** A provider or a tool. */
export interface ThrottleRecord {
  id: string;
  /** Its breaker is open: one call at a time goes out. */
  open?: true;
  /** Its last failure asked for fewer calls. */
  limited?: true;
  detail?: string;
  blocked_until?: number;
  failed_at?: number;
  failing_since?: number;
}

/** Ties this Redis to its archive. Without it, Redis is new or has lost its data. */
export interface FeedRecord {
  id: 'feed';
  kind: 'feed';
  archive: string;
  /** The last change that was archived and then dropped here. */
  position: string;
  departures?: number;
}

/** What some calls of one day added to the history of spend. */
export interface SpendLine
  extends Counters<'calls' | 'input' | 'cached' | 'output' | 'cost' | `unconfirmed_${'calls' | 'tokens' | 'usd'}`>,
    Counters<'unpriced_calls' | 'written_off_usd'>,
    Partial<Record<'owner' | 'customer' | 'batch' | 'model' | 'tier' | 'tool', string>> {
  kind: 'spend';
  day: number;
  /** Where it tells of one call of a job that is still kept: the id of its hold, and when that was taken. */
  call?: string;
  at?: number;
  job?: string;
  root?: string;
  request_id?: string;
  unpriced?: true;
}

/** Something that a webhook tells of. The record of `work` is in the same entry of the feed. */
export interface EventLine {
  kind: 'event';
  work: string;
  type: string;
  at: number;
  /** The `pending` of the job and its sub-agents. */
  pending: string[];
}

/** Work on its way from the archive into Redis. A new one is a row that was no job yet. */
export interface Arrival {
  record: JobRecord | BatchRecord | CustomerRecord;
  spec?: string;
  about?: string;
  is_new?: true;
}

/** What fills an empty Redis. */
export interface Seed {
  feed: FeedRecord;
  records: (Arrival | { record: StandingRecord | TallyRecord })[];
  releases: string[];
}

/** The fields that a job's record starts with, and that may change when it is reopened. */
export type JobTerms = Pick<JobRecord, 'label' | 'agent' | 'budget_usd' | 'budget_tokens' | 'hooked' | 'unpriced'>;
