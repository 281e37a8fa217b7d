// Old records as new ones. Only lasting facts carry over: what was learned, and who waited where, does not.
import { hasEnded, STOP_REASONS } from '../../domain/status.js';
import type { OldBatch, OldHold, OldJob } from '../../store/format-1/records.js';
import type { Account, BatchRecord, JobRecord, Totals } from '../../store/records.js';

/** Jobs with the first ticket are let go as soon as Redis is seeded. Those with the second stay paused. */
export const GO_ON = 1;
export const STAY_PAUSED = 2;

const WORK_FACTS = [
  ...['id', 'owner', 'status', 'detail', 'created_at', 'finished_at', 'idempotency', 'hooked', 'unpriced'],
  ...['budget_usd', 'budget_tokens', 'turns', 'tool_calls', 'tool_errors', 'cached', 'output', 'ended_usd'],
];
const JOB_FACTS = [
  ...WORK_FACTS,
  ...['label', 'batch', 'row', 'parent', 'depth', 'children', 'awaiting', 'pending'],
  ...['stop_reason', 'error_code', 'reopened_by', 'begun', 'started_at', 'ran_ms'],
];
const BATCH_FACTS = [
  ...WORK_FACTS,
  ...['total', 'first', 'never_pause', 'cause', 'cancel_detail', 'cancel_cause'],
  ...STOP_REASONS.map((reason) => `ended_${reason}`),
];

/** The calls that were in flight for a job or batch, and below it. */
export interface InFlight {
  calls: number;
  unpriced?: true;
}

function pick(record: object, fields: string[]): object {
  return Object.fromEntries(Object.entries(record).filter(([field]) => fields.includes(field)));
}

export function openHolds(job: OldJob): OldHold[] {
  return Object.values(job.holds ?? {}).filter((hold) => !hold.charged);
}

/** Nobody will say what a call in flight cost, so its hold is charged, as it is after a crash. */
export function totalsOf(old: Account, callsInFlight = 0): Totals {
  const plus = (total = 0, held = 0): number | undefined => total + held || undefined;
  return {
    spent_usd: plus(old.spent_usd, old.held_usd),
    spent_tokens: plus(old.spent_tokens, old.held_tokens),
    unconfirmed_usd: plus(old.unconfirmed_usd, old.held_usd),
    unconfirmed_tokens: plus(old.unconfirmed_tokens, old.held_tokens),
    unconfirmed_calls: plus(old.unconfirmed_calls, callsInFlight),
  };
}

function workOf(old: OldJob | OldBatch, facts: string[], inFlight: InFlight): object {
  return {
    ...pick(old, facts),
    ...totalsOf(old, inFlight.calls),
    unpriced: old.unpriced ?? inFlight.unpriced,
    version: 1,
  };
}

export function newJob(old: OldJob, inFlight: InFlight, batch: OldBatch | undefined, releasing: string[]): JobRecord {
  const { ran_ms = 0, ran_since, stepped_at = 0 } = old;
  // The time since its last step was not spent running.
  const ran = ran_since && { ran_ms: ran_ms + Math.max(0, stepped_at - ran_since) };
  const renamed: object = { generation: old.wake, tool_limit: old.seats };
  const job = { ...workOf(old, JOB_FACTS, inFlight), ...renamed, ...ran, kind: 'job' } as JobRecord;
  return { ...job, ...(hasEnded(old.status) ? forecastPart(job) : placeOf(old, batch, releasing)) };
}

function forecastPart({ row, status, spent_tokens }: JobRecord): Partial<JobRecord> {
  if (!row || status === 'cancelled') return {};
  return status === 'completed' || spent_tokens ? { ran_under: 0 } : { never_ran: true };
}

/** Where an open job waits in the archive. It gets back into Redis in the way that any parked job does. */
function placeOf(old: OldJob, batch: OldBatch | undefined, releasing: string[]): Partial<JobRecord> {
  // A parent shows the state of its sub-agents, and follows them again when they are let go.
  if (old.awaiting) return old.status === 'running' ? { status: 'paused' } : {};
  if (!batch && old.gate && !releasing.includes(old.gate)) return { paused_by: old.gate, ticket: STAY_PAUSED };
  const halt = batch && haltOf(batch).halt;
  if (batch && halt && (old.gate || old.parent))
    return { status: 'paused', detail: old.gate ? old.detail : halt, paused_by: batch.id, ticket: STAY_PAUSED };
  if (old.row) return { status: 'queued', detail: undefined, in_backlog: true };
  return { status: old.parent ? 'paused' : 'queued', detail: undefined, paused_by: 'pool', ticket: GO_ON };
}

/** A pause that only `continue` lifts becomes a flag. One for a key's or the pool's budget is found afresh. */
function haltOf({ halt, halt_cause, cause, detail }: OldBatch): Pick<OldBatch, 'halt' | 'halt_cause'> {
  if (halt) return { halt, halt_cause };
  return cause === 'budget' || cause === 'fault' ? { halt: detail, halt_cause: cause } : {};
}

/** All but what follows from its rows. */
export function newBatch(old: OldBatch, inFlight: InFlight): Omit<BatchRecord, 'label'> {
  const batch = { ...workOf(old, BATCH_FACTS, inFlight), kind: 'batch' } as BatchRecord;
  if (old.cancel_detail) batch.cancelled_at = old.finished_at ?? Date.now();
  if (old.finished_at) return batch;
  const halt = haltOf(old);
  const open = {
    ...batch,
    ...halt,
    short_of: old.cause === 'budget' ? ('batch' as const) : undefined,
    tickets: STAY_PAUSED,
  };
  return old.cause === 'period_budget' ? { ...open, status: 'running', cause: undefined, detail: undefined } : open;
}
