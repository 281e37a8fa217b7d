import type { ProviderConfig } from '../shared/config/config.js';
import type { Limits, Used } from '../shared/domain/limits.js';
import type { StopReason } from '../shared/domain/status.js';
import type { Deferral, Model, ModelFailure, ModelReply, ModelRequest } from './agent/model-port.js';
import type { AgentTool, RunnableTool, ToolOutcome } from './agent/tool-port.js';
import type { Claim } from './runs/claim.js';

export interface ModelAtWork {
  claim: Claim;
  provider: { name: string; config: ProviderConfig };
  /** As its provider knows it. */
  name: string;
  /** As metrics name it. */
  label: string;
}

export interface ToolCall {
  claim: Claim;
  /** No other call of this job that is under way has it. */
  key: string;
  callId: string;
  tool: RunnableTool | AgentTool;
}

export interface EndedJob {
  label: string;
  turns: number;
  /** Negative when unknown. */
  costNanos: number;
  used: Omit<Used, 'seconds'>;
  limits: Limits;
  reason: StopReason;
}

export type ModelResult = ModelReply | ModelFailure;

export type CallMode = 'plain' | 'streamed' | 'deferred';

/** All that a worker tells of its work. A subscriber takes what it needs, and never throws. */
export interface Subscriber {
  runStarted?(claim: Claim, queuedMs: number): Promise<void> | void;
  modelCallStarted?(model: ModelAtWork, request: ModelRequest, mode: CallMode): void;
  /** A deferred call ends in a later run, which does not know how long it took. */
  modelCallEnded?(model: ModelAtWork, result: ModelResult, seconds?: number): void;
  /** It may give the `traceparent` that the tool or sub-agent is to get. */
  toolCallStarted?(call: ToolCall): Promise<string | undefined>;
  toolCallEnded?(call: ToolCall, failure: ToolOutcome['failure'], seconds: number): void;
  /** In a later run than its call's, so only its key is known. */
  subAgentEnded?(claim: Claim, key: string, failure: ToolOutcome['failure'], at: number): void;
  jobEnded?(job: EndedJob): void;
}

/** The one way out for a worker's events. Histograms and traces subscribe to it. */
export class Telemetry {
  constructor(private readonly subscribers: readonly Subscriber[]) {}

  async runStarted(claim: Claim, queuedMs: number): Promise<void> {
    for (const subscriber of this.subscribers) await subscriber.runStarted?.(claim, queuedMs);
  }

  /** The same port, with each call told of. */
  watchModel(port: Model, model: ModelAtWork): Model {
    return {
      countInput: (request, signal) => port.countInput(request, signal),
      call: async (request, signal, onText, unlessSent) => {
        const mode = onText ? 'streamed' : 'plain';
        for (const subscriber of this.subscribers) subscriber.modelCallStarted?.(model, request, mode);
        const startedAt = performance.now();
        const result = await port.call(request, signal, onText, unlessSent);
        for (const subscriber of this.subscribers) subscriber.modelCallEnded?.(model, result, secondsSince(startedAt));
        return result;
      },
    };
  }

  watchDeferral(port: Deferral, model: ModelAtWork): Deferral {
    return {
      store: (id, request, likelyTokens) => {
        for (const subscriber of this.subscribers) subscriber.modelCallStarted?.(model, request, 'deferred');
        return port.store(id, request, likelyTokens);
      },
      read: (answer, request) => {
        const result = port.read(answer, request);
        for (const subscriber of this.subscribers) subscriber.modelCallEnded?.(model, result);
        return result;
      },
    };
  }

  async watchToolCall(call: ToolCall, run: (traceparent?: string) => Promise<ToolOutcome>): Promise<ToolOutcome> {
    const traceparent = await this.toolCallStarted(call);
    const startedAt = performance.now();
    const outcome = await run(traceparent);
    for (const subscriber of this.subscribers)
      subscriber.toolCallEnded?.(call, outcome.failure, secondsSince(startedAt));
    return outcome;
  }

  async toolCallStarted(call: ToolCall): Promise<string | undefined> {
    let traceparent: string | undefined;
    for (const subscriber of this.subscribers)
      if (subscriber.toolCallStarted) traceparent = (await subscriber.toolCallStarted(call)) ?? traceparent;
    return traceparent;
  }

  subAgentEnded(claim: Claim, key: string, failure: ToolOutcome['failure'], at: number): void {
    for (const subscriber of this.subscribers) subscriber.subAgentEnded?.(claim, key, failure, at);
  }

  jobEnded(job: EndedJob): void {
    for (const subscriber of this.subscribers) subscriber.jobEnded?.(job);
  }
}

function secondsSince(startedAt: number): number {
  return (performance.now() - startedAt) / 1000;
}
