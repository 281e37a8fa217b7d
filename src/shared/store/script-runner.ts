import type { Redis } from 'ioredis';
import { Refusal } from '../domain/refusal.js';
import { CallBundler, type Payload, type Reply } from './call-bundler.js';
import { PREFIX } from './keys.js';
import { assembleProgram, type ScriptName, scriptNames } from './scripts.js';

/** What every job calls. They travel together, because a command costs Redis as much as several calls in it do. */
const TURN_SCRIPTS: readonly ScriptName[] = ['claim', 'hold', 'start-tools', 'save', 'finish', 'span'];

/** Work left Redis after the caller began to read the archive. It should read again. */
export class OutdatedReading extends Error {}

export const REDIS_LOST = 'Redis has lost its data, and is being restored from the database.';

/** Throws at the replies that mean the same from any script. */
function unlessRefused<Typed extends Reply>(reply: Reply): Typed {
  const [word] = reply;
  if (word === 'outdated') throw new OutdatedReading();
  if (word === 'lost') throw new Refusal('unavailable', `${REDIS_LOST} Try again shortly.`);
  if (word === 'too_late')
    throw new Refusal('unavailable', 'Redis answered too slowly, and nothing was stored. Try again.');
  return reply as Typed;
}

/** Sends calls to the scripts. The classes beside it give each script its types. */
export class ScriptRunner {
  private readonly alone = {} as Record<ScriptName, CallBundler>;
  private readonly turns: CallBundler;

  constructor(
    private readonly redis: Redis,
    private readonly now: () => number,
  ) {
    for (const script of scriptNames()) this.alone[script] = this.bundlerFor([script]);
    this.turns = this.bundlerFor(TURN_SCRIPTS);
  }

  run<Typed extends Reply>(script: ScriptName, args: object, payloads: readonly Payload[] = []): Promise<Typed> {
    const bundler = TURN_SCRIPTS.includes(script) ? this.turns : this.alone[script];
    return bundler.send(script, args, payloads).then(unlessRefused<Typed>, (error: Error) => {
      // A full Redis refuses the whole command, though it takes a save or an ending that comes by itself.
      if (bundler !== this.turns || !error.message.startsWith('OOM')) throw error;
      return this.alone[script].send(script, args, payloads).then(unlessRefused<Typed>);
    });
  }

  private bundlerFor(scripts: readonly ScriptName[]): CallBundler {
    const { redis } = this;
    const [name, lua] = [`stipend-${scripts.join('-')}`, assembleProgram(scripts)];
    redis.defineCommand(name, { lua, numberOfKeys: 1 });
    const command = Reflect.get(redis, `${name}Buffer`) as (...args: unknown[]) => Promise<Buffer>;
    return new CallBundler((calls, apart) => {
      const values = [PREFIX, this.now(), calls, ...apart];
      return command.call(redis, values).catch((error: Error) => {
        // Redis does not keep a program that it refused to run, and ioredis believes it did. This brings the true reply.
        if (error.message.startsWith('NOSCRIPT'))
          return redis.callBuffer('EVAL', [lua, 1, ...values]) as Promise<Buffer>;
        throw error;
      });
    });
  }
}
