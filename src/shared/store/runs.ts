import type { RateLimits } from '../config/config.js';
import type { Counts } from '../domain/log.js';
import type { Nanos } from '../domain/money.js';
import type { JobStatus, StopReason } from '../domain/status.js';
import type { JobTerms } from './records.js';
import type { ScriptRunner } from './script-runner.js';

/** What replaces a hold. With neither `used` nor `unconfirmed`, nothing was billed. */
export interface Settlement {
  hold: string;
  used?: { input: number; cached: number; output: number; cost: Nanos; tier?: string; request_id?: string };
  unconfirmed?: true;
  /** The reply was cut by a cap that Stipend chose. */
  was_cut?: true;
  /** The breaker of the provider or tool, if the call showed that it works. */
  replied?: string;
}

/** A failed call, as a breaker takes it. */
export interface BreakerFailure {
  /** Any key may come to read this. */
  detail: string;
  /** More of it, for the job's own batch alone. */
  private_detail?: string;
  /** Failures with different causes do not add up. */
  cause?: string;
  /** So many jobs that fail in a row open the breaker. */
  threshold: number;
  /** It asked for fewer calls. */
  limited?: true;
  retry_after_ms?: number;
  /** A probe may be billed, or may cost its job. */
  costly?: true;
  /** The same call has failed before. */
  again?: true;
  /** From 0 to 1. */
  jitter: number;
  /** After this long, the batches that wait for it show as paused. */
  outage_ms: number;
}

/** How a call to a tool went. A success that is a probe closes an open breaker. */
export type Report = { breaker: string } & ({ failure: BreakerFailure } | { is_probe?: true });

/** What every script of a run carries: its fence, and whatever the run has done since its last one. */
export interface RunStep {
  job: string;
  token: string;
  seq: number;
  settlements?: Settlement[];
  reports?: Report[];
  /** Present, if empty, once the job has made progress. */
  counts?: Counts;
}

/** A call's worst case. The `input` fields are all that a lower cap would not save, such as a tool's fee. */
export interface HeldCall {
  is_model: boolean;
  /** The model or tool, as the history of spend names it. */
  item: string;
  input_usd: Nanos;
  input_tokens: number;
  likely_tokens: number;
  usd_per_output_token: number;
  /** The most that the cap may be. */
  cap: number;
  /** Below this the call is not worth making. */
  least_cap: number;
  /** The job chose the cap, so it is sent even under no budget. */
  cap_is_set?: true;
  /** Nobody chose a cap, so the store picks one from what such jobs have been writing. */
  learns?: true;
  /** The cap that cut the last try at this turn. */
  cut_at?: number;
  /** A guess at the job's length, for use until one like it has ended. */
  turns?: number;
  /** For a job that wants a last call kept for wrapping up: the tokens by which its input may grow before that. */
  wrap_up_growth?: number;
  /** The provider can give an exact count, should the bound stand in the way. */
  can_count?: true;
  unpriced?: true;
  unbounded?: true;
  /** `provider:<name>` or `tool:<name>`. */
  throttle: string;
  rate: RateLimits | undefined;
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
      | ['parked' | 'later' | 'count' | 'unbounded' | 'wrap_up']
    >;
  };
  'back-off': {
    args: { provider: string; fault: string; failure: BreakerFailure };
    reply: StepReply<['parked' | 'exhausted']>;
  };
  'start-tools': { args: { tools: string[]; are_held: boolean }; reply: StepReply<['hold_first']> };
  'judge-failure': {
    args: { tool: string; failed_at: number; is_likely_outage: boolean };
    reply: StepReply<['own' | 'outage' | 'undecided']>;
  };
  delegate: {
    args: { child: JobTerms & { id: string; seats?: { id: string; count: number } }; spec: string };
    reply: StepReply<never>;
  };
  park: {
    args: { awaits: 'next_worker' | 'answered' | 'tool_retry' | 'mended'; detail?: string; pending?: string };
    reply: StepReply<['parked']>;
  };
  finish: {
    args: {
      ending: { status: JobStatus; stop_reason: StopReason; detail: string | null; error_code?: string };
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

  claim(args: { job: string; wake: number; attempt: number; token: string }): Promise<Claimed | ['stale']> {
    return this.scripts.run('claim', args);
  }

  /** `entries` join the job's log in the same atomic step. */
  step<Name extends StepName>(
    name: Name,
    args: RunStep & StepArgs<Name>,
    entries: readonly string[],
  ): Promise<ReplyTo<Name>> {
    return this.scripts.run(name, args, entries);
  }

  async publishText(job: string, token: string, text: string): Promise<void> {
    await this.scripts.run('publish-text', { job, token }, [JSON.stringify(text)]);
  }
}
