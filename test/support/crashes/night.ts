import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { toNanos } from '../../../src/shared/domain/money.js';
import { USUAL_DATABASE } from '../database.js';
import { startPool } from '../pool.js';
import type { Call, Reply } from '../stand-in.js';
import { until } from '../until.js';
import { startRedisProxy } from './proxy.js';

export const TURNS = 3;
export const OUTPUT_TOKENS = 100;
const FEE_NANOS = 100_000;
const JOB_USD = TURNS * 0.002 + ((TURNS - 1) * FEE_NANOS) / 1e9;
export const PATIENCE = { timeoutMs: 90_000 };

export type Night = Awaited<ReturnType<typeof startNight>>;

/**
 * A batch on real processes, with a paid tool that must not run twice, under a budget that is a little too small.
 * Its provider is slow between faults, so that the batch lasts until the last of them.
 */
export async function startNight({ rows = 100, workers: workerCount = 1, database = USUAL_DATABASE } = {}) {
  const toolRuns: string[] = [];
  const tool = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    text(request).then(
      (body) => response.end(`Sent ${toolRuns.push(body)}.`),
      () => {},
    );
  });
  await once(tool.listen(0, '127.0.0.1'), 'listening');

  let hurry = false;
  let onCall: (() => Promise<unknown> | undefined) | undefined;
  async function reply({ prompt, turn }: Call): Promise<Reply> {
    await onCall?.();
    const says =
      turn < TURNS ? { toolCalls: [{ name: 'send', arguments: { prompt, turn } }] } : { text: `Answer ${prompt}` };
    return { ...says, inputTokens: 500, outputTokens: OUTPUT_TOKENS, delayMs: hurry ? 10 : 1500 };
  }
  const send = {
    http: `http://127.0.0.1:${(tool.address() as AddressInfo).port}/`,
    description: 'Sends a letter.',
    parameters: { type: 'object' },
    usd_per_call: FEE_NANOS / 1e9,
  };
  const pool = await startPool({
    workers: 0,
    database,
    standIn: { reply },
    provider: { max_concurrent: 100 },
    env: { STIPEND_CONCURRENCY: '8' },
    config: { tools: { send }, defaults: { tools: ['send'], max_output_tokens: 200, limits: { turns: TURNS } } },
  });
  const proxy = await startRedisProxy(pool.redis.port);
  const addWorker = () => pool.add('worker', { REDIS_URL: proxy.url });
  const workers = await Promise.all(Array.from({ length: workerCount }, addWorker));

  const jobs = Array.from({ length: rows }, (_, i) => ({ prompt: String(i) }));
  const submitted = await pool.post('/v1/batches', { jobs, budget: { usd: 0.9 * rows * JOB_USD } });
  const path = `/v1/batches/${submitted.body.id}`;
  const billNanos = () => pool.standIn.billNanos + toolRuns.length * FEE_NANOS;

  /** Reads the batch, and tops its budget up if it has run out. Undefined while Redis is away. */
  async function tend() {
    const billed = billNanos();
    const { status, body: batch } = await pool.get(path);
    if (status === 503) return undefined;
    assert.ok(billed <= toNanos(batch.budget.usd), `The bill of ${billed} has passed the budget.`);
    assert.ok(batch.spent.usd <= batch.budget.usd);
    if (batch.status !== 'paused') return batch;
    assert.match(batch.detail, /budget/);
    await pool.post(`${path}/continue`, { budget: { usd: batch.budget.usd + rows * JOB_USD } });
    return batch;
  }

  return {
    ...pool,
    rows,
    batchId: submitted.body.id as string,
    path,
    proxy,
    workers,
    addWorker,
    toolRuns,
    billNanos,
    tend,
    /** Lets the batch go on for some calls, and then causes the fault. The last of them is in flight throughout. */
    async strike(fault: () => unknown, afterCalls = 30) {
      let struck: Promise<unknown> | undefined;
      const at = pool.standIn.callCount + afterCalls;
      hurry = true;
      onCall = () => {
        if (pool.standIn.callCount < at) return undefined;
        [hurry, onCall] = [false, undefined];
        struck = (async () => fault())();
        return struck.catch(() => {});
      };
      await until(
        async () => struck !== undefined || void assert.notEqual((await tend())?.status, 'finished'),
        PATIENCE,
      );
      await struck;
    },
    async finish() {
      hurry = true;
      await until(async () => (await tend())?.status === 'finished', PATIENCE);
    },
    async stop() {
      await pool.stop();
      proxy.close();
      tool.close().closeAllConnections();
    },
  };
}
