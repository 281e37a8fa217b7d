import type { Redis } from 'ioredis';
import { Unpackr } from 'msgpackr';
import { StartupError } from '../config/startup-error.js';
import { CallBundler, type Reply } from './call-bundler.js';
import { keys, PREFIX } from './keys.js';
import { assembleProgram, type ScriptName, scriptNames } from './scripts.js';

/** Rises whenever what is stored changes in a way that older code would misread. */
export const FORMAT_VERSION = 1;

/** What every job calls. They travel together, because a command costs Redis as much as several calls in it do. */
const TURN_SCRIPTS: readonly ScriptName[] = ['claim', 'hold', 'save', 'finish'];

const unpackr = new Unpackr({ int64AsType: 'number', useRecords: false });

/** Our data in Redis. Every change goes through a script. */
export class Store {
  private readonly alone = {} as Record<ScriptName, CallBundler>;
  private readonly turns: CallBundler;

  constructor(
    readonly redis: Redis,
    private readonly now: () => number = Date.now,
  ) {
    for (const script of scriptNames()) this.alone[script] = this.bundlerFor([script]);
    this.turns = this.bundlerFor(TURN_SCRIPTS);
  }

  run(script: ScriptName, args: object, payloads: string[] = []): Promise<Reply> {
    if (!TURN_SCRIPTS.includes(script)) return this.alone[script].send(script, args, payloads);
    return this.turns.send(script, args, payloads).catch((error: Error) => {
      // A full Redis refuses the whole command, though it takes a save or an ending that comes by itself.
      if (error.message.startsWith('OOM')) return this.alone[script].send(script, args, payloads);
      throw error;
    });
  }

  private bundlerFor(scripts: readonly ScriptName[]): CallBundler {
    const { redis } = this;
    const [name, lua] = [`stipend-${scripts.join('-')}`, assembleProgram(scripts)];
    redis.defineCommand(name, { lua, numberOfKeys: 1 });
    const command = Reflect.get(redis, name) as (...args: unknown[]) => Promise<Reply[]>;
    return new CallBundler((calls, payloads) => {
      const values = [PREFIX, this.now(), calls, ...payloads];
      return command.call(redis, values).catch((error: Error) => {
        // Redis does not keep a program that it refused to run, and ioredis believes it did. This brings the true reply.
        if (error.message.startsWith('NOSCRIPT')) return redis.call('EVAL', [lua, 1, ...values]) as Promise<Reply[]>;
        throw error;
      });
    });
  }

  async record<Kind>(id: string): Promise<Kind | undefined> {
    return (await this.records<Kind>([id]))[0];
  }

  async records<Kind>(ids: readonly string[]): Promise<(Kind | undefined)[]> {
    if (ids.length === 0) return [];
    const packed = await this.redis.mgetBuffer(ids.map(keys.record));
    return packed.map((bytes, i) => (bytes ? ({ ...unpackr.unpack(bytes), id: ids[i] } as Kind) : undefined));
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
