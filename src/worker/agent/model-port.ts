import type { JobError, TokenUsage } from '../../shared/domain/job.js';
import type { AssistantMessage, FunctionTool, JsonObject, Message } from '../../shared/domain/messages.js';

export interface ModelRequest {
  instructions: string | null;
  messages: readonly Message[];
  tools: readonly FunctionTool[];
  /** The tools are still described, as some providers need, but may not be called. */
  toolsOff: boolean;
  outputSchema: JsonObject | null;
  params: JsonObject;
  maxOutputTokens: number | null;
}

/** What the provider said about its bill. */
export interface Billing {
  /** Null when absent or all zero. */
  usage: TokenUsage | null;
  reportedCostUsd: number | null;
  /** The tier that served the call, where the provider names it. */
  serviceTier: string | null;
}

export interface ModelReply extends Billing {
  kind: 'reply';
  /** Fit to send back. A call without an id has the id "", and arguments are always a JSON object. */
  message: AssistantMessage;
  finish: 'stop' | 'tool_calls' | 'length' | 'refusal';
  /** Positions in `message.tool_calls` whose arguments were not a JSON object. They must not run. */
  malformedCalls: number[];
}

export interface ModelFailure extends Billing {
  kind: 'failure';
  /**
   * Try again: `rate_limit`, `unreachable` (nothing was sent), `timeout`, `transient`, and `slip` (the provider
   * works, but the model wrote something that it could not parse). Try a lower cap: `cap_refused`.
   * Do not: `this_job` (such as a full context window), `every_job` (such as a wrong key), `aborted` (by the signal).
   */
  fault:
    | 'rate_limit'
    | 'unreachable'
    | 'timeout'
    | 'transient'
    | 'slip'
    | 'cap_refused'
    | 'this_job'
    | 'every_job'
    | 'aborted';
  error: JobError;
  mayBeBilled: boolean;
  retryAfterMs: number | null;
}

/** One model of one provider. Each call sends at most one request, and never throws. */
export interface Model {
  call(request: ModelRequest, signal: AbortSignal, onText?: (text: string) => void): Promise<ModelReply | ModelFailure>;
  /** The provider's exact count of input tokens, or null where it has none to give. */
  countInput(request: ModelRequest, signal: AbortSignal): Promise<number | null>;
}
