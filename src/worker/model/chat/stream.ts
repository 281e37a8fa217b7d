import { isJsonObject } from '../../../shared/domain/json.js';
import type { JsonObject } from '../../../shared/domain/messages.js';
import { dataOf } from '../openai-style/event.js';
import type { Collector } from '../protocol.js';
import { objectOr, objectsIn, stringOr } from '../untrusted-json.js';

/** The fields that arrive in pieces. Any other is sent whole, and sometimes in every chunk. */
const PIECEWISE = new Set(['arguments', 'refusal', 'reasoning', 'reasoning_content', 'text', 'summary', 'thinking']);

export class ChatCollector implements Collector {
  hadOutput = false;
  private done = false;
  private readonly outer: JsonObject = {};
  private readonly choice: JsonObject = {};
  private readonly message: JsonObject = {};
  private readonly parts: JsonObject[] = [];
  private readonly details: JsonObject[] = [];
  private readonly calls: JsonObject[] = [];
  private readonly openCalls = new Map<unknown, JsonObject>();

  constructor(private readonly onText: (text: string) => void) {}

  add(event: { event?: string; data: string }): void {
    this.done ||= event.data.startsWith('[DONE]');
    if (this.done || this.hasFailed()) return;
    const { choices, ...chunk } = dataOf(event);
    const { delta, ...ending } = objectsIn(choices)[0] ?? {};
    merge(this.outer, chunk);
    merge(this.choice, ending);
    this.addDelta(objectOr(delta));
    // A running count is not the bill of a reply that then failed.
    if (this.hasFailed()) this.outer.usage = chunk.usage;
  }

  /** Each sign of a proper end is left out by some provider, and a proxy can add [DONE] to a broken stream. */
  hasEnded(): boolean {
    const usage = this.outer.usage ?? objectOr(this.outer.x_groq).usage;
    return this.hasFailed() || [this.done, this.choice.finish_reason, usage].filter(Boolean).length >= 2;
  }

  body(): JsonObject {
    const { parts, details } = this;
    const message = {
      ...this.message,
      content: parts.length === 1 && parts[0]?.type === 'text' ? parts[0].text : parts,
      tool_calls: this.calls,
      ...(details.length > 0 && { reasoning_details: details }),
    };
    return { ...this.outer, choices: [{ ...this.choice, message }] };
  }

  private hasFailed(): boolean {
    return Boolean(this.outer.error || this.choice.error || objectOr(this.outer.x_groq).error);
  }

  private addDelta({ role: _role, ...delta }: JsonObject): void {
    this.hadOutput ||= Object.values(delta).some((value) => (Array.isArray(value) ? value.length > 0 : value));
    const { content, tool_calls, reasoning_details, ...rest } = delta;
    merge(this.message, rest);
    for (const piece of objectsIn(tool_calls)) this.addCall(piece);
    for (const piece of objectsIn(reasoning_details)) addPart(this.details, piece);
    for (const piece of typeof content === 'string' ? [{ type: 'text', text: content }] : objectsIn(content)) {
      if (piece.text === '') continue;
      addPart(this.parts, piece);
      if (piece.type === 'text') this.onText(stringOr(piece.text));
    }
  }

  /** Some providers give no index, or 0 for every call, so a new id starts a new call too. */
  private addCall(piece: JsonObject): void {
    const open = piece.index === undefined ? this.calls.at(-1) : this.openCalls.get(piece.index);
    const isNew = piece.id ? piece.id !== open?.id && Boolean(open?.id) : startsAgain(open, piece);
    if (open && !isNew) merge(open, piece);
    else {
      this.calls.push(piece);
      this.openCalls.set(piece.index, piece);
    }
  }
}

/** Where there are no ids either, a second name marks the next call. */
function startsAgain(open: JsonObject | undefined, piece: JsonObject): boolean {
  return !open?.id && Boolean(objectOr(open?.function).name) && Boolean(objectOr(piece.function).name);
}

function addPart(parts: JsonObject[], piece: JsonObject): void {
  const last = parts.at(-1);
  // Encrypted blocks, which have `data`, are whole and must stay apart.
  if (last && last.type === piece.type && last.index === piece.index && !piece.data) merge(last, piece);
  else parts.push(piece);
}

function merge(whole: JsonObject, piece: JsonObject): void {
  for (const [key, value] of Object.entries(piece)) {
    if (value === null || key === '__proto__') continue;
    const before = whole[key];
    if (PIECEWISE.has(key) && typeof before === 'string' && typeof value === 'string') whole[key] = before + value;
    else if (PIECEWISE.has(key) && Array.isArray(before)) for (const part of objectsIn(value)) addPart(before, part);
    else if (isJsonObject(before) && isJsonObject(value)) merge(before, value);
    else if (value !== '' || before === undefined) whole[key] = value;
  }
}
