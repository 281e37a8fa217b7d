import { readFileSync } from 'node:fs';
import type { Redis } from 'ioredis';
import { Packr } from 'msgpackr';
import { query } from './database.js';
import type { HttpClient } from './http.js';
import { MODEL, takesTurns } from './pool.js';
import type { Call, Reply } from './stand-in.js';
import { until } from './until.js';

/** One line of a fixture. */
export type Line =
  | { written_at: number; receiver: string }
  | { key: string; type: string; value: unknown; ttl?: number }
  | { table: string; row: Record<string, unknown> }
  /** What the API said when the data was written, and for work, how the version that wrote it then finished it. */
  | { path: string; view: unknown; outcome?: object }
  /** A request with an Idempotency-Key, or a client's retry, and the work that it made. */
  | { repeat: string; body: object; headers: Record<string, string>; id: string }
  /** The model calls and the webhooks that it took to finish. */
  | { calls: string[]; hooks: string[] };

const packr = new Packr({ int64AsType: 'number', useRecords: false });
const ASK = { type: 'function', function: { name: 'ask', parameters: { type: 'object' } } };
export const ASKING = { prompt: 'ask', tools: [ASK] };
export const ADMIN_KEY = 'the-admin-key-of-the-fixture';
export const NARROW_MODEL = 'narrow:priced';

export function as(name: 'team' | 'poor') {
  return { authorization: `Bearer the-${name}-key-of-the-fixture` };
}

export function fixtureOf(format: number): URL {
  return new URL(`../fixtures/format-${format}.jsonl`, import.meta.url);
}

/** With `receiver` in place of the address that the fixture's webhooks had. */
export function readFixture(format: number, receiver: string): Line[] {
  const lines = readFileSync(fixtureOf(format), 'utf8').trim().split('\n');
  const written = JSON.parse(lines[0]).receiver;
  return lines.map((line) => JSON.parse(line.startsWith('{"repeat"') ? line : line.replaceAll(written, receiver)));
}

export function fixtureReply(call: Call): Reply {
  const name = call.turn === 1 && /^(ask|expert|helper)$/.test(call.prompt) && call.prompt;
  const toolCalls = name && [{ name, arguments: { task: name === 'helper' ? 'Slow help.' : 'ask' } }];
  return takesTurns(2, toolCalls ? { toolCalls } : {})(call);
}

/** The key `poor` cannot pay for a call until `poorUsd` is raised. */
export function fixtureConfig(standIn: string, poorUsd = 0.001) {
  const price = { input_usd_per_mtok: 2, output_usd_per_mtok: 10 };
  return {
    providers: { 'stand-in': { base_url: standIn }, narrow: { base_url: standIn, max_concurrent: 1 } },
    models: { [MODEL]: price, [NARROW_MODEL]: price },
    defaults: { model: MODEL, tools: ['demo_lookup'], max_output_tokens: 200 },
    agents: { expert: { tools: [ASK] }, helper: {}, terse: { instructions: 'Be terse.', max_turns: 1 } },
    tools: { expert: { agent: 'expert', description: 'Knows.' }, helper: { agent: 'helper', description: 'Helps.' } },
    budget: { usd: 100, per: 'month' },
    retention_days: 7,
    keys: [
      { name: 'team', key: 'the-team-key-of-the-fixture', budget: { usd: 5, per: 'day' } },
      { name: 'poor', key: 'the-poor-key-of-the-fixture', budget: { usd: poorUsd, per: 'day' } },
    ],
    webhooks: { secret: Buffer.from('a key for these tests only').toString('base64'), allow_hosts: ['127.0.0.1'] },
  };
}

export function isWork(path: string): boolean {
  return /^\/v1\/(jobs|batches)\/\w+$/.test(path);
}

/** Does what the open work waits for, and gives how each job and batch ends. */
export async function finishWork(api: HttpClient, paths: string[]): Promise<object[]> {
  await api.post('/v1/pool/continue');
  for (const path of paths) {
    const { pause_reason, pending_tool_calls: [pending] = [] } = (await api.get(path)).body;
    if (['trial', 'budget', 'request'].includes(pause_reason))
      await api.post(`${path}/continue`, { budget: { usd: 1 } });
    if (pending) await api.post(`${path}/tool_results`, { results: [{ tool_call_id: pending.id, content: 'Yes.' }] });
  }
  const outcomes: object[] = [];
  for (const path of paths) {
    const read = async () => (await api.get(path)).body;
    await until(async () => (await read()).finished_at, { what: `${path} to end` });
    const { status, stop_reason, stop_reasons, output, counts, limits, budget, spent, held, usage } = await read();
    outcomes.push({ status, stop_reason, stop_reasons, output, counts, limits, budget, spent, held, usage });
  }
  return outcomes;
}

export function describeCalls(calls: Call[]): string[] {
  const described = calls.map(({ prompt, turn, body }) => {
    const system = body.messages.find(({ role }) => role === 'system')?.content;
    return [prompt, turn, system, body.temperature, body.tools?.map((tool) => tool.function.name)].join('|');
  });
  return described.sort();
}

/** Leaves out what Stipend can do without: BullMQ's locks, which expire, and its streams of events. */
export async function dumpKeys(redis: Redis): Promise<Line[]> {
  const lines: Line[] = [];
  for (const key of (await redis.keys('*')).sort()) {
    const [type, leftMs] = [await redis.type(key), await redis.pttl(key)];
    if (key.includes(':bull:') && (type === 'stream' || leftMs !== -1)) continue;
    const add = (value: unknown, as = type) =>
      lines.push({ key, type: as, value, ttl: leftMs > 0 ? leftMs : undefined });
    const bytes = type === 'string' ? ((await redis.getBuffer(key)) as Buffer) : undefined;
    // A MessagePack map starts with a byte that no JSON or number does.
    if (bytes && bytes.readUInt8() >= 0x80) add(packr.unpack(bytes), 'record');
    else if (bytes) add(bytes.toString());
    else if (type === 'hash') add(Object.entries(await redis.hgetall(key)).flat());
    else if (type === 'list') add(await redis.lrange(key, 0, -1));
    else if (type === 'set') add(await redis.smembers(key));
    else if (type === 'zset') add((await redis.zrange(key, '0', '-1', 'WITHSCORES')).reverse());
    else {
      const entries = await redis.xrangeBuffer(key, '-', '+');
      add(entries.map((entry) => entry.flat().map((part) => part.toString('latin1'))));
    }
  }
  return lines;
}

export async function restoreKeys(redis: Redis, lines: Line[]): Promise<void> {
  const commands = { record: 'set', string: 'set', hash: 'hset', list: 'rpush', set: 'sadd', zset: 'zadd' };
  await redis.flushall();
  for (const { key, type, value, ttl } of lines.filter((line) => 'key' in line)) {
    if (type === 'stream') {
      for (const entry of value as string[][])
        await redis.call('xadd', key, ...entry.map((part) => Buffer.from(part, 'latin1')));
    } else
      await redis.call(
        commands[type],
        key,
        ...(type === 'record' ? [packr.pack(value)] : ([value].flat() as string[])),
      );
    if (ttl) await redis.pexpire(key, ttl);
  }
}

/** From SQLite. The schema comes first, as rows of `sqlite_master`, and bytes are `{ hex }`. */
export async function dumpTables(databaseUrl: string): Promise<Line[]> {
  const schema = await query(databaseUrl, 'select type, name, sql from sqlite_master where sql is not null');
  const lines: Line[] = schema.map(({ sql }) => ({ table: 'sqlite_master', row: { sql } }));
  for (const { name: table } of schema.filter(({ type }) => type === 'table')) {
    for (const row of await query(databaseUrl, `select * from ${table}`)) {
      const values = Object.entries(row).map(([column, value]) => [
        column,
        value && typeof value === 'object' ? { hex: Buffer.from(value as ArrayBuffer).toString('hex') } : value,
      ]);
      lines.push({ table, row: Object.fromEntries(values) });
    }
  }
  return lines;
}

/** Into SQLite. */
export async function restoreTables(databaseUrl: string, lines: Line[]): Promise<void> {
  const literal = (value) =>
    typeof value === 'string' ? `'${value.replaceAll("'", "''")}'` : value?.hex ? `x'${value.hex}'` : String(value);
  for (const { table, row } of lines.filter((line) => 'table' in line)) {
    const insert = `insert into ${table} values (${Object.values(row).map(literal).join(', ')})`;
    await query(databaseUrl, table === 'sqlite_master' ? (row.sql as string) : insert);
  }
}
