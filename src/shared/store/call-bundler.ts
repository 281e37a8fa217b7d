import { Packr } from 'msgpackr';
import { unpackr } from './reader.js';

/** A script's word for what happened, and what goes with it. */
export type Reply = [word: string, ...values: unknown[]];

/** What a script stores without reading it. */
export type Payload = string | Buffer;

/** Keeps one command to a few milliseconds. */
const MAX_CALLS = 64;
const MAX_CHARACTERS = 250_000;

/** A command costs both ends as much as several calls in it do. So after one with a crowd, the next waits for its own. */
const CROWD = 3;
const GATHER_MS = 4;

/** Plain MessagePack, as Lua reads it. Lua takes a missing field for false, and pays for each one that is there. */
const PLAIN = { useRecords: false, skipValues: [undefined, null, false] };
const packr = new Packr(PLAIN);

/** The clock and the list of calls. Payloads that are not in that list follow as arguments of their own. */
const FIRST_ARGUMENTS = 2;
const LONGEST_IN_LIST = 10_000;

interface Call {
  script: string;
  args: object;
  payloads: readonly Payload[];
  resolve(reply: Reply): void;
  reject(error: unknown): void;
}

/** Sends calls that are made at about the same time as one command. */
export class CallBundler {
  private waiting: Call[] = [];
  private characters = 0;
  private gatherUntil = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly command: (calls: Buffer, apart: Payload[]) => Promise<Buffer>) {}

  send(script: string, args: object, payloads: readonly Payload[]): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.waiting.push({ script, args, payloads, resolve, reject }) === 1) this.flushSoon();
      for (const payload of payloads) this.characters += payload.length;
      for (const name in args) {
        const value = (args as Record<string, unknown>)[name];
        if (typeof value === 'string') this.characters += value.length;
      }
      if (this.waiting.length >= MAX_CALLS || this.characters >= MAX_CHARACTERS) void this.flush();
    });
  }

  private flushSoon(): void {
    const waitMs = this.gatherUntil - performance.now();
    if (waitMs > 0) this.timer = setTimeout(() => this.flush(), waitMs);
    else setImmediate(() => this.flush());
  }

  private async flush(): Promise<void> {
    const bundle = this.waiting;
    if (bundle.length === 0) return;
    clearTimeout(this.timer);
    this.waiting = [];
    this.characters = 0;
    this.gatherUntil = bundle.length >= CROWD ? performance.now() + GATHER_MS : 0;
    const calls: unknown[] = [];
    const apart: Payload[] = [];
    // Lua's MessagePack has no type for bytes, and the packer would keep the room that a long text took.
    const inList = (payload: Payload): string | number =>
      typeof payload === 'string' && payload.length <= LONGEST_IN_LIST
        ? payload
        : FIRST_ARGUMENTS + apart.push(payload);
    for (const call of bundle) calls.push(call.script, call.args, call.payloads.map(inList));
    try {
      const replies: Reply[] = unpackr.unpack(await this.command(packr.pack(calls), apart));
      for (const [i, call] of bundle.entries()) {
        const reply = replies[i] as Reply;
        if (reply[0] === 'broke') call.reject(new Error(String(reply[1])));
        else call.resolve(reply);
      }
    } catch (error) {
      for (const call of bundle) call.reject(error);
    }
  }
}
