import assert from 'node:assert/strict';
import type { TestContext } from 'vitest';
import { toNanos } from '../../../src/shared/domain/money.js';
import type { HttpClient } from '../http.js';
import { workOn } from '../jobs.js';
import { type Pool, startPool } from '../pool.js';
import { until } from '../until.js';

export type Scene = Pool & ReturnType<typeof workOn>;

/** A pool for one test, which may do to it what it likes. */
export async function startScene(context: TestContext, options: Parameters<typeof startPool>[0]): Promise<Scene> {
  const pool = await startPool(options);
  context.onTestFinished(pool.stop);
  return { ...pool, ...workOn(pool) };
}

/** The environment of a process that kills itself at a step. stop-at.mjs says how steps are named. */
export function stoppingAt(steps: string[], signal: NodeJS.Signals = 'SIGKILL') {
  const preload = new URL('stop-at.mjs', import.meta.url);
  return { NODE_OPTIONS: `--import ${preload}`, STOP_AT: JSON.stringify(steps), STOP_SIGNAL: signal };
}

export async function resultsOf({ get }: Pick<HttpClient, 'get'>, batch: { id: string }) {
  const { status, body } = await get(`/v1/batches/${batch.id}/results`);
  assert.equal(status, 200, JSON.stringify(body));
  return (body as string)
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

/** Waits for the end of a batch of `rows()`, each of which must have its answer. */
export async function checkAnswers(client: Pick<HttpClient, 'get'>, { id, total }: { id: string; total: number }) {
  const batch = await until(
    async () => {
      const { body } = await client.get(`/v1/batches/${id}?wait=5`);
      return body.status === 'finished' && body;
    },
    { timeoutMs: 90_000 },
  );
  assert.deepEqual(
    (await resultsOf(client, batch)).map((job) => job.output),
    Array.from({ length: total }, (_, row) => `Answer to row ${row}`),
  );
  return batch;
}

export async function poolNanos({ get }: Pick<HttpClient, 'get'>): Promise<number> {
  return toNanos((await get('/v1/pool')).body.spent.usd);
}

/** Waits until /readyz fails for this reason. */
export function whenUnready({ get }: Pick<HttpClient, 'get'>, reason: RegExp) {
  return until(
    async () => {
      const { status, body } = await get('/readyz');
      return status === 503 && reason.test(body.error.message);
    },
    { what: `/readyz to say ${reason}` },
  );
}

export function whenReady({ get }: Pick<HttpClient, 'get'>) {
  return until(async () => (await get('/readyz')).status === 200);
}

/** Waits for a standstill to be explained, for as long as is promised. */
export function whenExplained(scene: Pick<Scene, 'read'>, work: { id: string }, reason: RegExp) {
  return until(async () => reason.test((await scene.read(work)).detail), {
    timeoutMs: 15_000,
    what: `the detail of ${work.id} to say ${reason}`,
  });
}

/** Waits until Redis has nothing of these jobs or batches. BullMQ's entries only name them. */
export function whenOutOfRedis({ redis }: Pick<Pool, 'redis'>, ...work: { id: string }[]) {
  const keysOf = ({ id }: { id: string }) => redis.client.keys(`{stipend}:${id}*`);
  return until(async () => (await Promise.all(work.map(keysOf))).flat().length === 0, {
    what: `${work.map(({ id }) => id)} to leave Redis`,
  });
}
