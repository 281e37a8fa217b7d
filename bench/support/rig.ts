import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { DatabaseKind } from '../../test/support/database.js';
import { startStipend } from '../../test/support/stipend.js';
import type { Tally } from './provider-process.js';

export type Provider = Awaited<ReturnType<typeof startProvider>>;
export type Rig = Awaited<ReturnType<typeof startRig>>;

/** A key is looked for in every reply and result, so a benchmark without one would leave that work out. */
const API_KEY = 'sk-stand-in-0123456789abcdef';

export const DATABASES = (['sqlite', 'postgres'] as const).filter((name) => name.includes(process.env.DATABASE ?? ''));

export async function startProvider(requestsPerSecond = 0) {
  const child = fork(fileURLToPath(new URL('provider-process.ts', import.meta.url)), [String(requestsPerSecond)]);
  const [url] = await once(child, 'message');
  return {
    url: url as string,
    /** What has happened since the last tally. */
    async tally(): Promise<Tally> {
      child.send('tally');
      return (await once(child, 'message'))[0];
    },
    stop: () => void child.kill(),
  };
}

export interface Shape {
  tag?: string;
  turns?: number;
  delayMs?: number;
  /** Of real text in each tool result. */
  resultBytes?: number;
}

export const LONG_JOB = { turns: 20, resultBytes: 25_000 };
export const SHORT_JOB = { turns: 5 };

/** 1 KB that tells the provider how to behave. */
export function promptFor({ tag = 'job', turns = 5, delayMs = 0, resultBytes = 0 }: Shape = {}): string {
  return `${tag} ${turns} ${delayMs} ${resultBytes} `.padEnd(1024, 'The quick brown fox jumps over the lazy dog. ');
}

export function answerFor({ turns = 5 }: Shape = {}): string {
  return `${turns - 1} records`;
}

/** An API, workers, a Redis and a provider, each in its own process. */
export async function startRig({
  workers = 1,
  slots = 200,
  requestsPerSecond = 0,
  providerConfig = {},
  database = 'sqlite' as DatabaseKind,
  env = {},
} = {}) {
  const provider = await startProvider(requestsPerSecond);
  const stipend = await startStipend({
    workers,
    database,
    env: { STIPEND_CONCURRENCY: String(slots), ...env },
    redisSettings: { appendfsync: 'everysec' },
    config: {
      providers: { 'stand-in': { base_url: provider.url, api_key: API_KEY, ...providerConfig } },
      models: { 'stand-in:priced': { input_usd_per_mtok: 2, output_usd_per_mtok: 10 } },
      tools: { lookup: { module: fileURLToPath(new URL('../workers/tool.mjs', import.meta.url)) } },
      defaults: { model: 'stand-in:priced', tools: ['lookup'], limits: { turns: 1000 } },
    },
  });

  async function submit(jobs: number, shape: Shape, options: object = {}): Promise<string> {
    const { status, body } = await stipend.post('/v1/batches', rowsForm(jobs, shape, options));
    assert.equal(status, 202, JSON.stringify(body));
    return body.id;
  }

  async function rest(id: string) {
    for (;;) {
      const { body } = await stipend.get(`/v1/batches/${id}?wait=60`);
      if (body.status !== 'running') return body;
    }
  }

  /** Every job must have the answer that only the right tool results lead to. */
  async function check(id: string, jobs: number, shape: Shape): Promise<void> {
    const lines = (await stipend.get(`/v1/batches/${id}/results`)).body.trim().split('\n');
    assert.equal(lines.filter((line: string) => JSON.parse(line).output === answerFor(shape)).length, jobs);
  }

  /** Runs a batch to its end and checks it. The time is that from its acceptance. */
  async function run(jobs: number, shape: Shape, options: object = {}) {
    const id = await submit(jobs, shape, options);
    const startedAt = performance.now();
    const batch = await rest(id);
    const seconds = (performance.now() - startedAt) / 1000;
    const tally = await provider.tally();
    await check(id, jobs, shape);
    assert.equal(batch.spent.usd, tally.billUsd);
    return { id, seconds, tally };
  }

  return { ...stipend, provider, submit, rest, check, run, stop: () => stipend.stop().finally(provider.stop) };
}

export function rowsForm(jobs: number, shape: Shape, options: object = {}): FormData {
  const form = new FormData();
  const prompt = promptFor(shape);
  form.set('options', JSON.stringify(options));
  form.set(
    'file',
    new Blob([Array.from({ length: jobs }, (_, i) => `{"custom_id":"${i}","prompt":"${prompt}"}\n`).join('')]),
    'rows.jsonl',
  );
  return form;
}

export async function withRig<Value>(
  options: Parameters<typeof startRig>[0],
  use: (rig: Rig) => Promise<Value>,
): Promise<Value> {
  const rig = await startRig(options);
  return use(rig).finally(rig.stop);
}
