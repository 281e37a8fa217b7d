import type { Redis } from 'ioredis';
import { Packr } from 'msgpackr';
import { type Pool, startPool, takesTurns } from './pool.js';
import type { Call, Reply } from './stand-in.js';

/** One line of a fixture: a key of Redis, or what the API said of the data when it was written. */
export type Line = { key: string; type: string; value: unknown } | { path: string; view: object };

const packr = new Packr({ int64AsType: 'number', useRecords: false });
const ASK = { type: 'function', function: { name: 'ask', parameters: { type: 'object' } } };
export const ASKING = { prompt: 'ask', tools: [ASK] };

export function fixtureOf(format: number): URL {
  return new URL(`../fixtures/format-${format}.jsonl`, import.meta.url);
}

export function fixtureReply(call: Call): Reply {
  const callsTool = call.turn === 1 && /^(ask|expert)$/.test(call.prompt);
  return takesTurns(2, callsTool ? { toolCalls: [{ name: call.prompt, arguments: { task: 'ask' } }] } : {})(call);
}

/** An API with no worker yet, which keeps ended work however old the fixture is. */
export function startFixturePool(): Promise<Pool> {
  const config = {
    retention_days: 36_500,
    defaults: { tools: ['demo_lookup'], max_output_tokens: 200 },
    agents: { expert: { tools: [ASK] } },
    tools: { expert: { agent: 'expert', description: 'Knows.' } },
  };
  return startPool({ workers: 0, config, standIn: { reply: fixtureReply } });
}

/** Leaves out what Stipend can do without: BullMQ's locks, which expire, and its stream of events. */
export async function dumpKeys(redis: Redis): Promise<Line[]> {
  const lines: Line[] = [];
  for (const key of (await redis.keys('*')).sort()) {
    const type = await redis.type(key);
    if (type === 'stream' || (await redis.pttl(key)) !== -1) continue;
    const bytes = type === 'string' ? ((await redis.getBuffer(key)) as Buffer) : undefined;
    // A MessagePack map starts with a byte that no JSON or number does.
    if (bytes && bytes.readUInt8() >= 0x80) lines.push({ key, type: 'record', value: packr.unpack(bytes) });
    else if (bytes) lines.push({ key, type, value: bytes.toString() });
    else if (type === 'hash') lines.push({ key, type, value: Object.entries(await redis.hgetall(key)).flat() });
    else if (type === 'list') lines.push({ key, type, value: await redis.lrange(key, 0, -1) });
    else if (type === 'set') lines.push({ key, type, value: await redis.smembers(key) });
    else lines.push({ key, type, value: (await redis.zrange(key, '0', '-1', 'WITHSCORES')).reverse() });
  }
  return lines;
}

export async function restoreKeys(redis: Redis, lines: Line[]): Promise<void> {
  const commands: Record<string, string> = {
    record: 'set',
    string: 'set',
    hash: 'hset',
    list: 'rpush',
    set: 'sadd',
    zset: 'zadd',
  };
  await redis.flushall();
  for (const line of lines) {
    if (!('key' in line)) continue;
    const values = line.type === 'record' ? [packr.pack(line.value)] : ([line.value].flat() as string[]);
    await redis.call(commands[line.type] as string, line.key, ...values);
  }
}
