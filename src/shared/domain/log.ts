import type { PendingCall, TokenUsage } from './job.js';
import type { LimitKey } from './limits.js';
import type { AssistantMessage, ToolCall } from './messages.js';
import type { StopReason } from './status.js';

export interface PaidCall {
  /** As `provider:model`. Older logs lack it. */
  model?: string;
  /** As reported. */
  usage: TokenUsage | null;
  /** A guess, which stands in for a missing report against token limits. */
  counted?: { input: number; output: number };
  cost_usd: number | null;
  request_bytes: number;
}

export function tokensOf({ usage, counted }: PaidCall): { input: number; output: number } {
  return usage ?? counted ?? { input: 0, output: 0 };
}

export interface ReplyEntry extends PaidCall {
  type: 'model.reply';
  turn: number;
  message: AssistantMessage;
  finish: 'stop' | 'tool_calls' | 'length' | 'refusal';
  /** With `refusal`, the provider's word for it. */
  reason?: string;
  /** Ids of the calls whose arguments were not a JSON object. */
  malformed?: string[];
  /** What the caller owes, by call id. */
  asks?: Record<string, 'result' | 'approval'>;
  /** No model was called: it is the answer of this earlier row. */
  reused_from?: string;
}

export interface ToolResultEntry {
  type: 'tool.result';
  tool_call_id: string;
  name: string;
  content: string;
  is_error: boolean;
  cost_usd?: number;
}

/** A failure in a batch, which the model is not told of until it is known to be the call's own. */
export interface ToolFailedEntry {
  type: 'tool.failed';
  tool_call_id: string;
  content: string;
  cost_usd?: number;
  failed_at: number;
  /** Making the call again does no harm. */
  repeatable: boolean;
  /** `error` is the tool's own word, `overloaded` a 503, and `other` any failure of the way there. */
  kind: 'error' | 'overloaded' | 'other';
}

/** In what is sent from here on, old tool results give way to a note. */
export interface TrimEntry {
  type: 'context.trimmed';
  /** How many of the messages after the opening it covers, those of earlier trims included. */
  through: number;
  note: string;
  /** How many gave way this time, and by how much that shortened the request. */
  results: number;
  freed_bytes: number;
  /** Where the provider showed the context to be full: at about this many tokens. */
  window?: number;
}

/** A deferred call has come back and is booked. The job's next run reads it as it would a call of its own. */
export interface ReturnedEntry {
  type: 'model.returned';
  cap: number | null;
  /** In billionths of a dollar, or null where it is unknown. */
  cost: number | null;
  /** It tells of something that hits every job, such as a wrong key. */
  is_fault?: boolean;
  /** Only the model's port can read it. */
  answer: unknown;
}

/** Who approved or denied a call, and why. It is only for the events: another entry carries the decision out. */
export interface DecisionEntry {
  type: 'tool.decided';
  tool_call_id: string;
  name: string;
  approved: boolean;
  /** The name of a key, where there are keys. */
  by: string | null;
  reason: string | null;
}

export type WrapUpCause = LimitKey | 'budget';

/** What a run or a caller adds to a job's log. */
export type Step =
  | ReplyEntry
  /** A reply that Stipend's own cap cut short: paid for, but no turn. */
  | ({ type: 'model.cut'; cap: number } & PaidCall)
  /** A reply to only a part of the input, or cut by the context window: paid for, but no turn. */
  | ({ type: 'model.context_full' } & PaidCall)
  /** The provider could not parse what its model wrote, so the turn is asked again. */
  | { type: 'model.slip' }
  /** The provider refused the output cap, or the context has no room left for it. `cap` is the next to try. */
  | { type: 'model.cap_lowered'; cap: number; for_context?: true }
  /** Another model takes over. `choice` is its place among the job's: 0 for its own, then its fallbacks. */
  | { type: 'model.switched'; choice: number; model: string; detail: string | null }
  | ReturnedEntry
  /** The call that came back brought no reply. */
  | { type: 'model.failed'; message: string }
  | TrimEntry
  /** Something that Stipend itself says to the model. */
  | { type: 'prompt'; purpose: 'repair' | 'wrap_up' | 'go_on'; content: string; cause?: WrapUpCause }
  /** `started` is stored before a tool that is not idempotent runs, and `unsent` takes it back. */
  | { type: 'tool.started' | 'tool.unsent' | 'tool.approved'; tool_call_id: string }
  | { type: 'tool.delegated'; tool_call_id: string; job_id: string }
  | DecisionEntry
  | ToolFailedEntry
  /** The failed call is to be made again. */
  | { type: 'tool.retry'; tool_call_id: string; cause: 'own' | 'outage' }
  | ToolResultEntry
  | { type: 'job.continued'; prompt?: string; model?: string; afresh?: true };

/** What the scripts add when a job's status changes. */
type Milestone =
  | { type: 'job.started' | 'job.paused'; detail: string | null }
  | { type: 'job.waiting'; detail: string | null; pending_tool_calls: PendingCall[] }
  | { type: 'job.finished'; detail: string | null; stop_reason: StopReason; output: unknown };

/** A job's log is append-only. Its transcript, its resume point and its events are all read from it. */
export type Entry = (Step | Milestone) & { at: number };

export type Counts = Partial<Record<'turns' | 'tool_calls' | 'tool_errors' | 'context_trims' | 'fallbacks', number>>;

export function addCounts(counts: Counts, step: Step): Counts {
  if (step.type === 'model.reply' && !step.reused_from) counts.turns = (counts.turns ?? 0) + 1;
  if (step.type === 'tool.result') counts.tool_calls = (counts.tool_calls ?? 0) + 1;
  if (step.type === 'tool.result' && step.is_error) counts.tool_errors = (counts.tool_errors ?? 0) + 1;
  if (step.type === 'context.trimmed') counts.context_trims = (counts.context_trims ?? 0) + 1;
  if (step.type === 'model.switched' && step.choice > 0) counts.fallbacks = (counts.fallbacks ?? 0) + 1;
  return counts;
}

export function toolResult(call: ToolCall, content: string, isError: boolean): ToolResultEntry {
  return { type: 'tool.result', tool_call_id: call.id, name: call.function.name, content, is_error: isError };
}
