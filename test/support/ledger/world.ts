import type { Redis } from 'ioredis';
import type { Reply } from '../../../src/shared/store/call-bundler.js';
import { keys } from '../../../src/shared/store/keys.js';
import type { ScriptName } from '../../../src/shared/store/scripts.js';
import { Store } from '../../../src/shared/store/store.js';

export const DAY_MS = 86_400_000;
export const NO_DEADLINE = Number.MAX_SAFE_INTEGER;
/** What every call pays for a token of output, in billionths of a dollar. */
const RATE = 10;

interface Entry {
  id: string;
  wake: number;
  attempt: number;
}

interface Hold {
  id: string;
  usd: number;
  tokens: number;
  isModel: boolean;
  period: number;
}

export interface Run {
  job: string;
  token: string;
  seq: number;
  inFlight: Hold[];
  settlements: object[];
  /** Its job has been claimed again, or cancelled. */
  superseded?: true;
}

type Message = [script: ScriptName, args: object, payloads: string[]];

/** Plays the workers, BullMQ and the provider around the real scripts, one script at a time. */
export class World {
  readonly store: Store;
  now = 0;
  /** Every entry that was ever enqueued, as any of them may be delivered again. */
  entries: Entry[] = [];
  runs: Run[] = [];
  sent: Message[] = [];
  /** What the provider and the tools have charged. */
  bills: { job: string; usd: number; tokens: number; period: number }[] = [];
  afterScript: (message: Message, reply: Reply) => Promise<void> = async () => {};
  private lastNumber = 0;

  constructor(readonly redis: Redis) {
    this.store = new Store(redis, () => this.now);
  }

  async reset() {
    await this.redis.flushall();
    Object.assign(this, { now: Date.UTC(2030, 0, 30, 12), entries: [], runs: [], sent: [], bills: [], lastNumber: 0 });
  }

  get day() {
    return Math.floor(this.now / DAY_MS);
  }

  newId(kind: string) {
    return `${kind}_${String(++this.lastNumber).padStart(4, '0')}`;
  }

  async send(script: ScriptName, args: object, payloads: string[] = []) {
    const message: Message = [script, args, payloads];
    const reply = await this.store.run(...message);
    this.sent.push(message);
    await this.afterScript(message, reply);
    return reply;
  }

  /** A process that dies after the script leaves the entries on their lease. */
  async dispatch({ dies = false } = {}) {
    const [, ...due] = (await this.send('dispatch', { rows_queue: `${keys.due}:none` })) as string[];
    if (dies || due.length === 0) return;
    for (const member of due) {
      const [, id = '', wake] = member.split(/[:-]/);
      const isKnown = this.entries.some((entry) => entry.id === id && entry.wake === Number(wake));
      if (!isKnown) this.entries.push({ id, wake: Number(wake), attempt: 0 });
    }
    await this.redis.zrem(keys.due, due);
  }

  async claim(entry: Entry) {
    const token = this.newId('token');
    const [word] = await this.send('claim', { job: entry.id, wake: entry.wake, attempt: ++entry.attempt, token });
    if (word !== 'claimed') return undefined;
    for (const run of this.runs) if (run.job === entry.id) run.superseded = true;
    const run: Run = { job: entry.id, token, seq: 0, inFlight: [], settlements: [] };
    this.runs.push(run);
    return run;
  }

  /** Every step carries one log entry, which names its run and its number. */
  async step(run: Run, script: ScriptName, args: object = {}) {
    const { job, token } = run;
    const step = { job, token, seq: ++run.seq, settlements: run.settlements.splice(0), ...args };
    const entry = JSON.stringify({ type: 'mark', token, seq: run.seq });
    const reply = await this.send(script, step, [entry]);
    if (run.superseded && reply[0] !== 'fenced')
      throw new Error(`A run that lost ${job} got "${reply}" from ${script}.`);
    const isOver = ['parked', 'finished', 'fenced'].includes(reply[0]) && run.inFlight.length === 0;
    if (isOver) this.runs = this.runs.filter((other) => other !== run);
    return reply;
  }

  async hold(run: Run, { isModel, input, limited }: { isModel: boolean; input: number; limited: boolean }) {
    const call = {
      is_model: isModel,
      input_usd: 2 * input,
      input_tokens: isModel ? input : 0,
      likely_tokens: isModel ? input : 0,
      usd_per_output_token: isModel ? RATE : 0,
      cap: isModel ? 100 : 0,
      least_cap: isModel ? 16 : 0,
      cap_is_set: !isModel,
      throttle: isModel ? 'provider:p' : 'tool:t',
      rate: limited ? { max_concurrent: 2, requests_per_minute: 600, tokens_per_minute: 600_000 } : undefined,
    };
    const id = `${run.token}:${run.seq}`;
    const reply = await this.step(run, 'hold', { hold: id, call, may_park: run.inFlight.length === 0 });
    const [word, , usd, tokens] = reply as [string, number, number, number];
    if (word === 'held') run.inFlight.push({ id, usd, tokens, isModel, period: this.day });
    if (word === 'over_budget') await this.finish(run, 'stopped', 'limit_budget');
    return word;
  }

  /** Ends the calls in flight, each billed at a share of its hold. The settlements ride with the next step. */
  land(run: Run, outcome: 'reply' | 'lost' | 'refused', share: number) {
    for (const hold of run.inFlight.splice(0)) {
      const [cost, output] = [Math.floor(hold.usd * share), Math.floor(hold.tokens * share)];
      if (outcome !== 'refused') this.bills.push({ job: run.job, usd: cost, tokens: output, period: hold.period });
      run.settlements.push({
        hold: hold.id,
        used: outcome === 'reply' ? { input: 0, cached: 0, output, cost } : undefined,
        unconfirmed: outcome === 'lost' || undefined,
        replied: outcome === 'reply' && hold.isModel ? 'provider:p' : undefined,
      });
    }
  }

  finish(run: Run, status: string, reason: string) {
    this.land(run, 'reply', 0.5);
    const ending = {
      status,
      stop_reason: reason,
      detail: 'Ended.',
      error_code: status === 'failed' ? 'broken' : undefined,
    };
    return this.step(run, 'finish', { ending, output: 'null' });
  }
}
