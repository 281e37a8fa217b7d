import type { BreakerFailure, HeldCall, Report, Settlement } from '../domain/calls.js';
import type { Counts, ToolFailedEntry } from '../domain/log.js';
import type { Nanos } from '../domain/money.js';
import type { JobStatus, StopReason } from '../domain/status.js';
import type { Payload } from './call-bundler.js';
import type { JobRecord, JobTerms } from './records.js';
import type { ScriptRunner } from './script-runner.js';

/** What every script of a run carries: its fence, and whatever the run has done since its last one. */
export interface RunStep extends Pick<JobRecord, 'answered_by' | 'reused_from'> {
  job: string;
  token: string;
  seq: number;
  settlements?: Settlement[];
  reports?: Report[];
  /** Present, if empty, once the job has made progress. */
  counts?: Counts;
}

export type Claimed = [
  word: 'claimed',
  ownSpec: string,
  logLength: number,
  batch: string,
  depth: number,
  ranMs: number,
  killsWorkers: 0 | 1,
  toolTries: number,
  customer: string,
  root: string,
  /** Its batch or the pool has been continued since it last deferred a call. */
  wasResumed: 0 | 1,
];

/** Any step can meet the fence. One that a full Redis refused is saved instead, and a second delivery then says so. */
type StepReply<Own> = Own | ['fenced'] | ['saved'];

/** Each script's own arguments, and its reply. */
interface Steps {
  save: { args: object; reply: StepReply<never> };
  hold: {
    args: { hold: string; call: HeldCall; may_park: boolean };
    reply: StepReply<
      | [word: 'held', cap: number, usd: Nanos, tokens: number, isProbe: 0 | 1]
      | [word: 'over_budget', detail: string]
      | ['parked' | 'later' | 'count' | 'unbounded' | 'wrap_up' | 'down']
    >;
  };
  'back-off': {
    args: { provider: string; fault: string; failure: BreakerFailure };
    reply: StepReply<['parked' | 'exhausted']>;
  };
  'start-tools': { args: { tools: string[]; are_held: boolean }; reply: StepReply<['hold_first']> };
  'judge-failure': {
    args: { tool: string; failed_at: number; kind: ToolFailedEntry['kind'] };
    reply: StepReply<['own' | 'outage' | 'undecided']>;
  };
  defer: { args: { call: string; detail: string }; reply: StepReply<['parked']> };
  delegate: {
    args: { child: JobTerms & { id: string; tool_limit?: { id: string; count: number } }; spec: string };
    reply: StepReply<never>;
  };
  park: {
    args: {
      awaits: 'next_worker' | 'answered' | 'tool_retry' | 'capacity' | 'mended';
      detail?: string;
      pending?: string;
    };
    reply: StepReply<['parked']>;
  };
  finish: {
    args: {
      ending: {
        status: JobStatus;
        stop_reason: StopReason;
        detail: string | null;
        error_code?: string;
        /** 1 or 0, since false is not sent. */
        matched?: number;
      };
      output: string;
    };
    reply: StepReply<[word: 'finished', turns: number, costOrMinusOne: Nanos]>;
  };
}

export type StepName = keyof Steps;
export type StepArgs<Name extends StepName> = Steps[Name]['args'];
export type ReplyTo<Name extends StepName> = Steps[Name]['reply'];

/** The scripts of a worker's run. All are fenced, and can be delivered twice. */
export class Runs {
  constructor(private readonly scripts: ScriptRunner) {}

  claim(args: { job: string; generation: number; attempt: number; token: string }): Promise<Claimed | ['stale']> {
    return this.scripts.run('claim', args);
  }

  /** `entries` join the job's log in the same atomic step. */
  step<Name extends StepName>(
    name: Name,
    args: RunStep & StepArgs<Name>,
    entries: readonly Payload[],
  ): Promise<ReplyTo<Name>> {
    return this.scripts.run(name, args, entries);
  }

  async publishText(job: string, token: string, text: string): Promise<void> {
    await this.scripts.run('publish-text', { job, token }, [JSON.stringify(text)]);
  }
}
