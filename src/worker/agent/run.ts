import type { ProviderConfig } from '../../shared/config/config.js';
import type { Conversation } from '../../shared/domain/conversation.js';
import type { JobError } from '../../shared/domain/job.js';
import type { JobSpec } from '../../shared/domain/job-request.js';
import type { FunctionTool } from '../../shared/domain/messages.js';
import type { StopReason } from '../../shared/domain/status.js';
import type { InputMeter } from '../../shared/pricing/input-bound.js';
import type { ModelInfo } from '../../shared/pricing/prices.js';
import type { Journal, SubAgents } from './journal-port.js';
import type { Deferral, Model } from './model-port.js';
import type { Signal } from './signal.js';
import type { Tools } from './tool-port.js';

/** One stretch of work on a job by one worker, with everything that the loop may use. */
export interface Run {
  jobId: string;
  /** Its `model` is the one at work, which may be a fallback. */
  spec: JobSpec;
  /** As `provider:model`. */
  modelName: string;
  /** Another model can take over from this one. */
  hasFallback: boolean;
  /** The journal applies each step that it records. */
  conversation: Conversation;
  inBatch: boolean;
  isSubAgent: boolean;
  /** Failed tries since the last stored step. */
  toolTries: number;

  journal: Journal;
  subAgents: SubAgents;
  tools: Tools;
  /** What the model is told of them. */
  toolDefinitions: FunctionTool[];
  model: Model;
  /** Only on the batch tier. */
  deferral: Deferral | undefined;
  modelInfo: ModelInfo;
  provider: { name: string; config: ProviderConfig };
  meter: InputMeter;
  /** A meter takes messages only to be added, so a trim needs a new one. */
  newMeter(): InputMeter;
  /** Why a budget could not bound this job, should one apply. */
  budgetObstacle: { unbounded: boolean; message: string } | undefined;
  checkAnswer: ((value: unknown) => string | null) | undefined;

  /** Aborts when the job is cancelled, or as `cutOff` does. */
  signal: Signal;
  /** Aborts when the worker must stop at once. */
  cutOff: Signal;
  /** Aborts when nothing new may begin: as `signal` does, or when the worker is stopping. */
  handOn: Signal;
  now(): number;
  secondsRun(): number;
  newCallId(): string;
  onText: ((text: string) => void) | undefined;
  /** A wait, if one of the job's schemas has proved costly. */
  turnToCheck(): Promise<void> | undefined;
  onFirstInput(tokens: number): void;
  onOverrun(billed: { usd: number; tokens: number }, held: { usd: number; tokens: number }): void;
}

export interface Ending {
  kind: 'end';
  reason: StopReason;
  detail: string | null;
  /** The last reply's text, unless given. */
  output?: unknown;
  errorCode?: string;
  blamesModel?: true;
}

/** How a run ends. */
export type Outcome =
  | Ending
  | { kind: 'park'; awaits: 'next_worker' | 'answered' | 'tool_retry' | 'capacity'; detail?: string }
  /** Something that would hit every job. It pauses a batch, and fails a single job. */
  | { kind: 'fault'; error: JobError; blamesModel?: true }
  /** The store has parked the job, or it is no longer this run's. */
  | { kind: 'gone' };

export const GONE: Outcome = { kind: 'gone' };
export const HAND_ON: Outcome = { kind: 'park', awaits: 'next_worker' };

/** Marks a failure as one that another model might not meet. */
export function blameModel<Kind extends Outcome>(outcome: Kind): Kind {
  const failed = outcome.kind === 'fault' || (outcome.kind === 'end' && outcome.reason === 'error');
  return failed ? { ...outcome, blamesModel: true } : outcome;
}

export function failure({ code, message }: JobError): Ending {
  return { kind: 'end', reason: 'error', detail: message, errorCode: code };
}
