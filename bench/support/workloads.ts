// Jobs of several shapes, against the tests' stand-in, which bills by the size of each request and heeds output caps.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { DatabaseKind } from '../../test/support/database.js';
import { httpClient } from '../../test/support/http.js';
import { type Call, type Reply, startStandIn } from '../../test/support/stand-in.js';
import { startStipend } from '../../test/support/stipend.js';

const PAGE_TOOL = fileURLToPath(new URL('../workers/page.mjs', import.meta.url));
export const ANSWER = 'Done.';

const read = (bytes: number, name = 'page'): Reply => ({ toolCalls: [{ name, arguments: { bytes } }] });
const reads = ({ turn }: Call, turns: number, bytes: number): Reply => (turn < turns ? read(bytes) : { text: ANSWER });
const delegate = (count: number): Reply => ({
  toolCalls: Array.from({ length: count }, () => ({ name: 'reader', arguments: { task: promptOf('reader', 0) } })),
});

/** What the model does at each turn of the nth job of a kind. */
const SHAPES = {
  small: (call) => reads(call, 5, 40),
  'sub-agents in turn': (call) => (call.turn <= 3 ? delegate(1) : { text: ANSWER }),
  'sub-agents at once': (call) => (call.turn === 1 ? delegate(3) : { text: ANSWER }),
  reader: (call) => reads(call, 5, 12_000),
  approval: (call) => (call.turn === 2 ? read(40, 'guarded') : reads(call, 5, 40)),
  '20 turns': (call) => reads(call, 20, 400),
  growing: (call, n) => reads(call, 10 + ((n * 13) % 21), 4000),
  large: (call) => reads(call, 8, 40_000),
  reasoning: (call) => ({ ...reads(call, 2, 40), outputTokens: 12_000 }),
  'log-normal': (call, n) => ({
    ...reads(call, 5, 40),
    outputTokens: Math.ceil(300 * Math.exp(normal(n * 5 + call.turn))),
  }),
  killer: () => ({ toolCalls: [{ name: 'page', arguments: { kills: true } }] }),
  remote: (call) =>
    call.turn < 5
      ? read(40, 'remote')
      : { text: call.toolResults.every((text) => text === 'ok') ? ANSWER : 'A guess.' },
} satisfies Record<string, (call: Call, n: number) => Reply>;

export type Kind = keyof typeof SHAPES;

/** The same for the same seed, so that a reply that is asked for again is as long again. */
function normal(seed: number): number {
  const uniform = (salt: number) => Math.abs(Math.sin(seed * 12.9898 + salt) * 43758.5453) % 1;
  return Math.sqrt(-2 * Math.log(1 - uniform(1))) * Math.cos(2 * Math.PI * uniform(2));
}

export function promptOf(kind: Kind, n: number): string {
  return `${kind}|${n}|`.padEnd(1024, 'The quick brown fox jumps over the lazy dog. ');
}

export function jobOf(kind: Kind, n: number) {
  const tools = kind.startsWith('sub-agents')
    ? ['reader']
    : kind === 'approval'
      ? ['page', 'guarded']
      : kind === 'remote'
        ? ['remote']
        : ['page'];
  return { prompt: promptOf(kind, n), tools };
}

export function replyTo(call: Call): Reply {
  const [kind, n] = call.prompt.split('|');
  return { outputTokens: 100, ...SHAPES[kind as Kind](call, Number(n)) };
}

interface Setup {
  slots?: number;
  workers?: number;
  delayMs?: number;
  config?: object;
  tools?: object;
  provider?: object;
  /** One of the configured keys, for the site's own requests. */
  key?: string;
  database?: DatabaseKind;
  redisSettings?: Record<string, string>;
}

export type Site = Awaited<ReturnType<typeof startSite>>;

async function startSite({ slots = 200, workers = 1, delayMs = 100, config, tools, provider, key, ...stores }: Setup) {
  const standIn = await startStandIn({ record: false, reply: (call) => ({ ...replyTo(call), delayMs }) });
  const started = await startStipend({
    workers,
    env: { STIPEND_CONCURRENCY: String(slots) },
    redisSettings: { appendfsync: 'everysec', ...stores.redisSettings },
    database: stores.database,
    config: {
      providers: { 'stand-in': { base_url: standIn.url, ...provider } },
      models: { 'stand-in:priced': { input_usd_per_mtok: 2, output_usd_per_mtok: 10 } },
      tools: {
        page: { module: PAGE_TOOL },
        guarded: { module: PAGE_TOOL, approval: true },
        reader: { agent: 'reader', description: 'Reads pages.' },
        ...tools,
      },
      agents: { reader: { tools: ['page'] } },
      defaults: { model: 'stand-in:priced' },
      ...config,
    },
  });

  const stipend = { ...started, ...httpClient(started.url, key) };

  async function submit(kind: Kind, count: number, options: object = {}, more: object[] = []): Promise<string> {
    const jobs = [...more, ...Array.from({ length: count }, (_, n) => jobOf(kind, n))];
    const { status, body } = await stipend.post('/v1/batches', { jobs, ...options });
    assert.equal(status, 202, JSON.stringify(body));
    return body.id;
  }

  async function approveAll(): Promise<void> {
    const { data } = (await stipend.get('/v1/jobs?status=waiting&limit=1000')).body;
    const approve = (job: { id: string; pending_tool_calls: { id: string }[] }) =>
      stipend.post(`/v1/jobs/${job.id}/tool_results`, {
        results: job.pending_tool_calls.map(({ id }) => ({ tool_call_id: id, approve: true })),
      });
    await Promise.all(data.map(approve));
  }

  /** Until nothing moves any more. Whatever waits for approval gets it twice a second. */
  async function rest(): Promise<void> {
    for (let approvedAt = Date.now(); ; await sleep(100)) {
      const { counts } = (await stipend.get('/v1/pool')).body;
      if (counts.queued + counts.running + counts.waiting === 0) return;
      if (counts.waiting === 0 || Date.now() - approvedAt < 500) continue;
      approvedAt = Date.now();
      await approveAll();
    }
  }

  async function results(
    id: string,
  ): Promise<{ id: string; status: string; output: unknown; spent: { usd: number } }[]> {
    const text: string = (await stipend.get(`/v1/batches/${id}/results`)).body;
    return text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  }

  const spentUsd = async (): Promise<number> => (await stipend.get('/v1/pool')).body.spent.usd;
  return {
    ...stipend,
    standIn,
    submit,
    rest,
    results,
    spentUsd,
    stop: () => stipend.stop().finally(() => standIn.close()),
  };
}

export async function withSite<Value>(setup: Setup, use: (site: Site) => Promise<Value>): Promise<Value> {
  const site = await startSite(setup);
  return use(site).finally(site.stop);
}
