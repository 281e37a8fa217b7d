import { Packr } from 'msgpackr';

/** A script's word for what happened, and what goes with it. */
export type Reply = [word: string, ...values: (string | number)[]];

/** Keeps one command to a few milliseconds. */
const MAX_CALLS = 50;
const MAX_CHARACTERS = 250_000;

/** Plain MessagePack, as Lua reads it. Lua takes a missing field for false, and pays for each one that is there. */
const PLAIN = { useRecords: false, skipValues: [undefined, null, false] };
const packr = new Packr(PLAIN);

interface Call {
  args: object;
  payloads: readonly string[];
  resolve(reply: Reply): void;
  reject(error: unknown): void;
}

/** Sends the calls to one script that are made in the same turn of the event loop as one command. */
export class CallBundler {
  private waiting: Call[] = [];
  private characters = 0;

  constructor(private readonly command: (calls: Buffer) => Promise<Reply[]>) {}

  send(args: object, payloads: readonly string[]): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.waiting.push({ args, payloads, resolve, reject }) === 1) setImmediate(() => this.flush());
      for (const payload of payloads) this.characters += payload.length;
      if (this.waiting.length >= MAX_CALLS || this.characters >= MAX_CHARACTERS) void this.flush();
    });
  }

  private async flush(): Promise<void> {
    const bundle = this.waiting;
    if (bundle.length === 0) return;
    [this.waiting, this.characters] = [[], 0];
    try {
      const replies = await this.command(packr.pack(bundle.flatMap(({ args, payloads }) => [args, payloads])));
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
