import { setTimeout as sleep } from 'node:timers/promises';
import type { BreakerFailure, HeldCall, Report, Settlement } from '../../shared/domain/calls.js';
import type { Conversation } from '../../shared/domain/conversation.js';
import { stringifyJson } from '../../shared/domain/json.js';
import { addCounts, type Step, type ToolFailedEntry } from '../../shared/domain/log.js';
import { type PackedResult, packOf } from '../../shared/domain/packed-result.js';
import type { Payload } from '../../shared/store/call-bundler.js';
import type { ReplyTo, RunStep, StepArgs, StepName } from '../../shared/store/runs.js';
import type { Store } from '../../shared/store/store.js';
import type { HoldResult, Journal } from '../agent/journal-port.js';
import type { Fault } from '../agent/model-port.js';
import { RETRY_MS, restBeforeRetry } from './persistently.js';

const PROGRESS: readonly Step['type'][] = [
  'model.reply',
  'model.cut',
  'tool.result',
  'context.trimmed',
  'model.switched',
];

/** What has happened since the last script. */
type Unsaved = Pick<RunStep, 'settlements' | 'reports' | 'counts' | 'answered_by' | 'reused_from'>;

/** Sends a run's scripts one at a time, numbered, each carrying whatever has not been stored yet. */
export class RedisJournal implements Journal {
  private seq = 0;
  private answeredSeq = 0;
  private entries: Payload[] = [];
  private unsaved: Unsaved | undefined;
  private last: Promise<unknown> = Promise.resolve();
  private lastText: Promise<unknown> | undefined;
  private fenced = false;

  constructor(
    private readonly store: Store,
    private readonly job: string,
    private readonly token: string,
    private readonly conversation: Conversation,
  ) {}

  record(step: Step): void {
    const answered = step.type === 'tool.result' ? this.conversation.openCall(step.tool_call_id) : undefined;
    this.conversation.apply(step);
    this.entries.push(entryOf(step, answered?.message && packOf(answered.message)));
    this.unsaved ??= {};
    if (step.type === 'model.reply') {
      this.unsaved.answered_by = step.model;
      this.unsaved.reused_from = step.reused_from;
    }
    if (!PROGRESS.includes(step.type)) return;
    this.unsaved.counts = addCounts(this.unsaved.counts ?? {}, step);
  }

  settle(settlement: Settlement): void {
    this.unsaved ??= {};
    this.unsaved.settlements ??= [];
    this.unsaved.settlements.push(settlement);
  }

  report(report: Report): void {
    this.unsaved ??= {};
    this.unsaved.reports ??= [];
    this.unsaved.reports.push(report);
  }

  async save(): Promise<boolean> {
    await (this.unsaved ? this.send('save', {}) : this.last);
    return !this.fenced;
  }

  async hold(call: HeldCall, mayPark: boolean): Promise<HoldResult> {
    const id = `${this.token}:${this.seq}`;
    const reply = await this.send('hold', { hold: id, call, may_park: mayPark });
    const [word] = reply;
    if (word === 'saved') return sleep(RETRY_MS).then(() => this.hold(call, mayPark));
    if (word === 'held') {
      const [, cap, usd, tokens, isProbe] = reply;
      return { kind: 'held', id, cap: cap || null, usd, tokens, isProbe: isProbe === 1 };
    }
    // An earlier delivery may have taken the hold, which has been charged since. Only this run knows it went unused.
    if (word === 'fenced') this.settle({ hold: id });
    if (word === 'over_budget') return { kind: word, detail: reply[1] };
    return word === 'fenced' || word === 'parked' ? { kind: 'gone' } : { kind: word };
  }

  async defer(hold: string, detail: string): Promise<void> {
    const [word] = await this.send('defer', { call: hold, detail });
    // The job was cancelled first, so its call will not be sent.
    if (word === 'fenced') this.settle({ hold });
  }

  async backOff(provider: string, fault: Fault, failure: BreakerFailure): Promise<'gone' | 'exhausted'> {
    const [word] = await this.send('back-off', { provider, fault, failure });
    return word === 'exhausted' ? word : 'gone';
  }

  startTools(tools: string[], are_held: boolean): Promise<'saved' | 'hold_first' | 'gone'> {
    return this.send('start-tools', { tools, are_held }).then(([word]) => (word === 'fenced' ? 'gone' : word));
  }

  async judgeFailure(
    tool: string,
    failed_at: number,
    kind: ToolFailedEntry['kind'],
  ): Promise<'own' | 'outage' | 'undecided' | 'gone'> {
    const [word] = await this.send('judge-failure', { tool, failed_at, kind });
    return word === 'fenced' || word === 'saved' ? 'gone' : word;
  }

  /** Deltas are live only, and are not worth queueing through an outage. */
  publishText(text: string): void {
    const { store, job, token } = this;
    if (text && store.isConnected) this.lastText = store.runs.publishText(job, token, text).catch(() => {});
  }

  send<Name extends StepName>(script: Name, args: StepArgs<Name>): Promise<ReplyTo<Name>> {
    const { job, token, entries, unsaved } = this;
    const step = Object.assign({ job, token, seq: ++this.seq }, unsaved, args);
    this.entries = [];
    this.unsaved = undefined;
    const reply = this.deliver(this.last, script, step, entries);
    this.last = reply;
    return reply;
  }

  private async deliver<Name extends StepName>(
    previous: Promise<unknown>,
    script: Name,
    step: RunStep & StepArgs<Name>,
    entries: Payload[],
  ): Promise<ReplyTo<Name>> {
    // If one script fails, all later ones do: the log must have no gap.
    if (this.answeredSeq < step.seq - 1) await previous;
    // Scripts travel in different commands, and a reply must not overtake the end of its own text.
    if (this.lastText) await this.lastText;
    for (let onlySaves = false; ; ) {
      try {
        const reply = await this.store.runs.step(onlySaves ? 'save' : script, step, entries);
        this.answeredSeq = step.seq;
        this.fenced ||= reply[0] === 'fenced';
        return reply;
      } catch (error) {
        // A full Redis refuses a hold, but what rides with it has been paid for. Should the hold have landed
        // after all, the same number brings its reply. If the save fails too, the script is tried again after a rest.
        onlySaves = !onlySaves && (error as Error).message.startsWith('OOM');
        if (!onlySaves) await restBeforeRetry(error);
      }
    }
  }
}

/** A packed result has been encoded already, which is the dearest thing that a turn does. */
function entryOf(step: Step, packed: PackedResult | undefined): Payload {
  const at = `{"at":${Date.now()},`;
  if (!packed) return at + stringifyJson(step).slice(1);
  const rest = stringifyJson({ ...step, content: undefined }).slice(1);
  return Buffer.concat([Buffer.from(`${at}"content":`), packed.json, Buffer.from(`,${rest}`)]);
}
