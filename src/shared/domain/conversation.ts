import { InputSizes } from './input-sizes.js';
import type { Used } from './limits.js';
import {
  type Entry,
  type ReplyEntry,
  type ReturnedEntry,
  type Step,
  type ToolFailedEntry,
  type TrimEntry,
  tokensOf,
  type WrapUpCause,
} from './log.js';
import { type Message, RESPONSE_ITEMS, type ToolCall } from './messages.js';

export const OUTCOME_UNKNOWN =
  'The call was interrupted, and its outcome is unknown: it may or may not have taken effect.';
/** Some providers refuse a message without text, and a model may take it for a call that failed. */
export const EMPTY_RESULT = '[The tool returned nothing.]';
const NOT_RUN = 'The call was not made, because the job ended first.';

/** One of the tool calls of the turn in progress. */
export interface OpenCall {
  call: ToolCall;
  malformed: boolean;
  asks: 'result' | 'approval' | undefined;
  approved: boolean;
  started: boolean;
  failed: ToolFailedEntry | undefined;
  /** How often it was made again after a failure of its own. */
  retries: number;
  delegatedTo: string | undefined;
  result: string | undefined;
  /** The result as it will join the messages. */
  message: Message | undefined;
}

/** What one invocation has done so far. */
interface Invocation {
  used: Omit<Used, 'seconds'>;
  /** Which of the job's models is at work: 0 for its own, then its fallbacks. */
  choice: number;
  /** How many turns had been taken when that model took over. */
  switchedAfterTurn: number | undefined;
  lastReply: ReplyEntry | undefined;
  /** The last reply, while it called no tool and nothing has been said since. */
  answer: ReplyEntry | undefined;
  repairs: number;
  /** Once the model has been asked for its best answer so far. */
  wrapUp: { cause: WrapUpCause; afterTurn: number } | undefined;
  /** The cap of Stipend's own that cut the last try at this turn. */
  cutAt: number | undefined;
  /** The most that the output cap may be, once the provider has refused a higher one. */
  loweredCap: { cap: number; for_context?: true } | undefined;
  /** A deferred call that has come back, until a run has read it. */
  returned: ReturnedEntry | undefined;
  /** Replies at this turn that the provider could not parse. */
  garbledReplies: number;
  lastTurn: string | undefined;
}

function newInvocation(cutAt?: number): Invocation {
  const used = { turns: 0, total_tokens: 0, output_tokens: 0, tool_calls: 0, repeats: 0 };
  return {
    used,
    choice: 0,
    switchedAfterTurn: undefined,
    lastReply: undefined,
    answer: undefined,
    repairs: 0,
    wrapUp: undefined,
    cutAt,
    loweredCap: undefined,
    returned: undefined,
    garbledReplies: 0,
    lastTurn: undefined,
  };
}

/** Where a job stands, as the fold of its log. Each entry costs the same however long the job is. */
export class Conversation {
  /** As they are sent. A turn's tool results join it together, in the order of their calls. */
  messages: Message[];
  invocation: Invocation = newInvocation();
  sizes = new InputSizes();
  /** How many of the messages after the opening have been through a trim. */
  trimmedThrough = 0;
  readonly callIds = new Set<string>();
  /** The tool results that gave way to a note, by their place in `messages`. */
  private readonly untrimmed = new Map<number, Message>();
  private readonly openCalls = new Map<string, OpenCall>();
  private unansweredCount = 0;

  constructor(
    private readonly opening: readonly Message[],
    log: readonly Entry[] = [],
    /** The form in which a tool's result joins `messages`. */
    private readonly keep: (result: Message) => Message = (result) => result,
  ) {
    this.messages = [...opening];
    for (const message of opening) if (message.role === 'tool') this.callIds.add(message.tool_call_id);
    for (const entry of log) this.apply(entry);
  }

  get measured(): InputSizes['measured'] {
    return this.sizes.measured;
  }

  openCall(id: string): OpenCall | undefined {
    return this.openCalls.get(id);
  }

  unanswered(): OpenCall[] {
    const calls: OpenCall[] = [];
    for (const open of this.openCalls.values()) if (open.result === undefined) calls.push(open);
    return calls;
  }

  /** The calls for which the caller owes a result or an approval. */
  pending(): (ToolCall & { needs: 'result' | 'approval' })[] {
    return this.unanswered().flatMap(({ call, asks }) => (asks ? [{ ...call, needs: asks }] : []));
  }

  /** Whole and in Chat Completions form, with the results that have come in so far. */
  transcript(): Message[] {
    const whole = this.messages.map((message, place) => this.untrimmed.get(place) ?? message);
    const results = [...this.openCalls.values()].flatMap(({ message }) => message ?? []);
    return [...whole.map(withoutResponseItems), ...results];
  }

  apply(entry: Entry | Step): void {
    const open = 'tool_call_id' in entry ? this.openCalls.get(entry.tool_call_id) : undefined;
    if (entry.type.startsWith('model.')) this.invocation.returned = entry.type === 'model.returned' ? entry : undefined;
    switch (entry.type) {
      case 'model.reply':
        this.countCall(entry);
        this.beginTurn(entry);
        break;
      case 'model.cut':
        this.countCall(entry);
        this.invocation.cutAt = entry.cap;
        break;
      case 'model.context_full':
        this.countCall(entry);
        break;
      case 'model.cap_lowered':
        this.invocation.loweredCap = entry;
        break;
      case 'context.trimmed':
        this.trim(entry);
        break;
      case 'model.switched':
        this.switchModel(entry.choice);
        break;
      case 'model.slip':
        this.invocation.garbledReplies++;
        break;
      case 'prompt':
        this.messages.push({ role: 'user', content: entry.content });
        this.invocation.answer = undefined;
        if (entry.purpose === 'repair') this.invocation.repairs++;
        if (entry.purpose === 'wrap_up')
          this.invocation.wrapUp = { cause: entry.cause ?? 'turns', afterTurn: this.invocation.used.turns };
        break;
      case 'tool.started':
      case 'tool.unsent':
        if (open) open.started = entry.type === 'tool.started';
        break;
      case 'tool.failed':
        if (open) open.failed = entry;
        break;
      case 'tool.retry':
        if (open) Object.assign(open, { started: false, failed: undefined });
        if (open && entry.cause === 'own') open.retries++;
        break;
      case 'tool.approved':
        if (open) Object.assign(open, { asks: undefined, approved: true });
        break;
      case 'tool.delegated':
        if (open) open.delegatedTo = entry.job_id;
        break;
      case 'tool.result':
        if (open) this.answerCall(open, entry.content);
        break;
      case 'job.finished':
        for (const left of this.unanswered())
          this.answerCall(left, left.failed?.content ?? (left.started || left.delegatedTo ? OUTCOME_UNKNOWN : NOT_RUN));
        break;
      case 'job.continued':
        if (entry.model || this.invocation.choice > 0) this.switchModel(0);
        // Unless the question changes, a cap that was too low for its answer still is.
        this.invocation = newInvocation(entry.afresh || entry.prompt ? undefined : this.invocation.cutAt);
        if (entry.afresh) this.startAfresh();
        if (entry.prompt) this.messages.push({ role: 'user', content: entry.prompt });
    }
  }

  private countCall(call: Extract<Step, { usage: unknown }>): void {
    const { used } = this.invocation;
    const { input, output } = tokensOf(call);
    used.total_tokens += input + output;
    used.output_tokens += output;
    // The count of a prompt that the server cut bounds nothing.
    if (call.type !== 'model.context_full') this.sizes.addCall(call, call.type === 'model.reply');
  }

  private switchModel(choice: number): void {
    const switchedAfterTurn = this.invocation.used.turns;
    const afresh = { repairs: 0, garbledReplies: 0, cutAt: undefined, loweredCap: undefined };
    this.invocation = { ...this.invocation, ...afresh, choice, switchedAfterTurn };
    this.sizes = new InputSizes();
  }

  private trim(entry: TrimEntry): void {
    for (; this.trimmedThrough < entry.through; this.trimmedThrough++) {
      const place = this.opening.length + this.trimmedThrough;
      const message = this.messages[place] as Message;
      if (!givesWayTo(message, entry.note)) continue;
      this.untrimmed.set(place, message);
      this.messages[place] = { ...message, content: entry.note };
    }
    this.sizes.addTrim(entry);
    if (this.invocation.loweredCap?.for_context) this.invocation.loweredCap = undefined;
  }

  private beginTurn(reply: ReplyEntry): void {
    const { invocation } = this;
    const calls = reply.message.tool_calls ?? [];
    this.messages.push(reply.message);
    invocation.used.turns++;
    invocation.lastReply = reply;
    invocation.cutAt = undefined;
    invocation.garbledReplies = 0;
    if (calls.length === 0) {
      invocation.answer = reply;
      invocation.lastTurn = undefined;
      invocation.used.repeats = 0;
    }
    this.unansweredCount = calls.length;
    for (const call of calls) {
      const asks = reply.asks && Object.hasOwn(reply.asks, call.id) ? reply.asks[call.id] : undefined;
      const malformed = reply.malformed?.includes(call.id) ?? false;
      this.callIds.add(call.id);
      this.openCalls.set(call.id, {
        call,
        malformed,
        asks,
        approved: false,
        started: false,
        failed: undefined,
        retries: 0,
        delegatedTo: undefined,
        result: undefined,
        message: undefined,
      });
    }
  }

  private answerCall(open: OpenCall, result: string): void {
    if (open.result !== undefined) return;
    const { invocation } = this;
    open.result = result;
    open.message = this.keep({ role: 'tool', tool_call_id: open.call.id, content: result });
    invocation.used.tool_calls++;
    if (--this.unansweredCount > 0) return;

    const calls = [...this.openCalls.values()];
    const turn = calls
      .map(({ call, result }) => `${call.function.name}\0${call.function.arguments}\0${result}`)
      .sort()
      .join('\0');
    // One turn alone repeats nothing, so the count goes from 0 to 2.
    invocation.used.repeats = turn === invocation.lastTurn ? Math.max(invocation.used.repeats, 1) + 1 : 0;
    invocation.lastTurn = turn;
    for (const { message } of calls) this.messages.push(message as Message);
    this.openCalls.clear();
  }

  private startAfresh(): void {
    this.messages = [...this.opening];
    this.sizes = new InputSizes();
    this.trimmedThrough = 0;
    this.untrimmed.clear();
  }
}

/** A result that is no longer than the note stays. */
export function givesWayTo(message: Message, note: string): boolean {
  return message.role === 'tool' && message.content.length > note.length;
}

export function withoutResponseItems<Kind extends Message>(message: Kind): Kind {
  const { [RESPONSE_ITEMS]: _items, ...shown } = message;
  return shown as Kind;
}
