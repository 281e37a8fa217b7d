import type { Redis } from 'ioredis';
import { Unpackr } from 'msgpackr';
import { StartupError } from '../config/startup-error.js';
import { CallBundler, type Reply } from './call-bundler.js';
import { keys, PREFIX } from './keys.js';
import { assembleScripts, type ScriptName } from './scripts.js';

/** Rises whenever what is stored changes in a way that older code would misread. */
export const FORMAT_VERSION = 1;

const unpackr = new Unpackr({ int64AsType: 'number', useRecords: false });

/** Our data in Redis. Every change goes through a script. */
export class Store {
  private readonly calls = {} as Record<ScriptName, CallBundler>;

  constructor(
    readonly redis: Redis,
    now: () => number = Date.now,
  ) {
    const commands = redis as unknown as Record<string, (...args: unknown[]) => Promise<Reply[]>>;
    for (const [name, lua] of assembleScripts()) {
      const command = `stipend-${name}`;
      redis.defineCommand(command, { lua, numberOfKeys: 1 });
      this.calls[name] = new CallBundler((calls) =>
        (commands[command] as (typeof commands)[string]).call(redis, PREFIX, now(), calls),
      );
    }
  }

  run(script: ScriptName, args: object, payloads: string[] = []): Promise<Reply> {
    return this.calls[script].send(args, payloads);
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
