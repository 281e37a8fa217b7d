import type { Redis } from 'ioredis';
import { Unpackr } from 'msgpackr';
import { StartupError } from '../config/startup-error.js';
import { keys, PREFIX } from './keys.js';
import { assembleScripts, type ScriptName } from './scripts.js';

/** Rises whenever what is stored changes in a way that older code would misread. */
export const FORMAT_VERSION = 1;

export type Reply = [word: string, ...values: (string | number)[]];

const unpackr = new Unpackr({ int64AsType: 'number', useRecords: false });

/** Our data in Redis. Every change goes through a script. */
export class Store {
  constructor(
    readonly redis: Redis,
    private readonly now: () => number = Date.now,
  ) {
    for (const [name, lua] of assembleScripts()) redis.defineCommand(`stipend-${name}`, { lua, numberOfKeys: 1 });
  }

  run(script: ScriptName, args: object, payloads: string[] = []): Promise<Reply> {
    const commands = this.redis as unknown as Record<`stipend-${ScriptName}`, (...args: unknown[]) => Promise<Reply>>;
    return commands[`stipend-${script}`](PREFIX, this.now(), JSON.stringify(args, forLua), payloads);
  }

  async record<Kind>(id: string): Promise<Kind | undefined> {
    return (await this.records<Kind>([id]))[0];
  }

  async records<Kind>(ids: readonly string[]): Promise<(Kind | undefined)[]> {
    if (ids.length === 0) return [];
    const packed = await this.redis.mgetBuffer(ids.map(keys.record));
    return packed.map((bytes) => (bytes ? (unpackr.unpack(bytes) as Kind) : undefined));
  }

  async checkFormat(): Promise<void> {
    const found =
      (await this.redis.get(keys.format)) ?? (await this.redis.set(keys.format, FORMAT_VERSION, 'NX', 'GET'));
    if (found === null || Number(found) === FORMAT_VERSION) return;
    throw new StartupError(
      `The data in Redis has format ${found} and this Stipend reads format ${FORMAT_VERSION}; run the version that wrote it, or a later one.`,
    );
  }
}

/** Lua's JSON reader makes null a true value, and refuses half a surrogate pair. */
function forLua(_key: string, value: unknown): unknown {
  return typeof value === 'string' ? value.toWellFormed() : (value ?? undefined);
}
