import type { RateLimits } from '../../shared/config/config.js';
import type { TokenUsage } from '../../shared/domain/job.js';
import type { Step } from '../../shared/domain/log.js';
import type { Nanos } from '../../shared/domain/money.js';
import type { ModelFailure } from './model-port.js';
import type { AgentTool, ToolOutcome } from './tool-port.js';

/** A call's worst case. The `input` fields are all that a lower cap would not save, such as a tool's fee. */
export interface HoldRequest {
  is_model: boolean;
  input_usd: Nanos;
  input_tokens: number;
  likely_tokens: number;
  usd_per_output_token: number;
  cap: number;
  /** Below this the call is not worth making. */
  least_cap: number;
  /** Somebody chose the cap, so it is sent even under no budget and is not lowered for a crowd. */
  cap_is_set: boolean;
  /** The provider can give an exact count, should the bound stand in the way. */
  can_count: boolean;
  unpriced: boolean;
  unbounded: boolean;
  /** `provider:<name>` or `tool:<name>`. */
  throttle: string;
  rate: RateLimits | undefined;
}

export interface Hold {
  kind: 'held';
  id: string;
  /** Null when no cap needs to be sent. */
  cap: number | null;
  usd: Nanos;
  tokens: number;
}

export type HoldResult =
  | Hold
  | { kind: 'over_budget'; detail: string }
  | { kind: 'count' }
  | { kind: 'unbounded' }
  /** It would have parked the job, but was told not to. */
  | { kind: 'later' }
  /** The job has been parked, or is no longer this run's. */
  | { kind: 'gone' };

/** What replaces a hold. With neither `used` nor `unconfirmed`, nothing was billed. */
export interface Settlement {
  hold: string;
  used?: Omit<TokenUsage, 'cache_write'> & { cost: Nanos };
  unconfirmed?: true;
  /** The throttle of the provider, if it answered with a reply. */
  replied?: string;
}

/** For telling a tool that is down from one that fails now and then. No `cause` means that it worked. */
export interface ToolReport {
  tool: string;
  cause?: string;
  detail?: string;
  will_retry?: true;
}

/**
 * A run's way to the store. What is recorded, settled or reported is kept in memory, and is stored by the next
 * of the awaited calls, in the same atomic step.
 */
export interface Journal {
  record(step: Step): void;
  settle(settlement: Settlement): void;
  report(tool: ToolReport): void;
  /** False when the job is no longer this run's. */
  save(): Promise<boolean>;
  hold(call: HoldRequest, mayPark: boolean): Promise<HoldResult>;
  backOff(failure: ModelFailure, throttle: string, outageMs: number): Promise<'gone' | 'outage' | 'exhausted'>;
}

export interface SubAgents {
  /** Stores the new job together with the log entry that names it. Returns why not, if it cannot be started. */
  start(callId: string, tool: AgentTool, task: string): Promise<string | undefined>;
  /** Undefined while it is at work. */
  outcomeOf(jobId: string, tool: AgentTool | undefined): Promise<ToolOutcome | undefined>;
}
