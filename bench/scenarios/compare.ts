import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Queue } from 'bullmq';
import type { Redis } from 'ioredis';
import { startProcess } from '../../test/support/processes.js';
import { startRedis } from '../../test/support/redis.js';
import { cpuSeconds, interleaved, median, redisStats, report } from '../support/measure.js';
import { answerFor, type Provider, promptFor, type Rig, USD_PER_TURN, withRig } from '../support/rig.js';

const [JOBS, TURNS, SLOTS, ROUNDS] = [3000, 5, 200, 5];
const BASELINE = 'Baseline: BullMQ and the openai client';
const OTHERS = {
  [BASELINE]: 'baseline',
  "Baseline with Stipend's transport": 'baseline-transport',
  'Vercel AI SDK': 'ai-sdk',
  'OpenAI Agents': 'openai-agents',
};

interface Contender {
  name: string;
  pid: number;
  redis: Redis;
  /** Stores the jobs while the worker is held back, lets it go, and returns how to check and remove the results. */
  work(): Promise<() => Promise<void>>;
  stop(): Promise<unknown>;
}

export async function compare(): Promise<void> {
  await withRig({ slots: SLOTS }, async (rig) => {
    const contenders = [stipend(rig)];
    try {
      for (const [name, file] of Object.entries(OTHERS)) contenders.push(await plainWorker(name, file, rig.provider));
      const trials = contenders.map((contender) => () => measure(contender, rig.provider));
      await interleaved(1, trials);
      printTable(contenders, await interleaved(ROUNDS, trials));
    } finally {
      await Promise.all(contenders.map((contender) => contender.stop()));
    }
  });
}

async function measure({ pid, redis, work }: Contender, provider: Provider) {
  const [cpuBefore, before] = [cpuSeconds(pid), await redisStats(redis)];
  const checkAndRemove = await work();
  const [cpuAfter, after] = [cpuSeconds(pid), await redisStats(redis)];
  const { arrivals, billUsd } = await provider.tally();
  await checkAndRemove();
  const turns = JOBS * TURNS;
  const times = arrivals.job ?? [];
  assert.equal(times.length, turns);
  assert.equal(billUsd, turns * USD_PER_TURN);
  return {
    workerUs: ((cpuAfter - cpuBefore) / turns) * 1e6,
    redisUs: ((after.cpuSeconds - before.cpuSeconds) / turns) * 1e6,
    turnsPerSecond: (turns / ((times.at(-1) as number) - (times[0] as number))) * 1000,
  };
}

function stipend(rig: Rig): Contender {
  return {
    name: 'Stipend',
    pid: rig.workers[0]?.pid as number,
    redis: rig.redis.client,
    async work() {
      await rig.post('/v1/pool/pause');
      const id = await rig.submit(JOBS, {}, { budget: { usd: 1000 }, defaults: { budget: { usd: 1 } } });
      await rig.post('/v1/pool/continue');
      const batch = await rig.rest(id);
      return async () => {
        assert.equal(batch.spent.usd, JOBS * TURNS * USD_PER_TURN);
        await rig.check(id, JOBS, {});
        await rig.delete(`/v1/batches/${id}`);
      };
    },
    stop: async () => {},
  };
}

async function plainWorker(name: string, file: string, provider: Provider): Promise<Contender> {
  const redis = await startRedis({ appendfsync: 'everysec' });
  const script = fileURLToPath(new URL('../workers/worker.mjs', import.meta.url));
  const worker = startProcess(process.execPath, [script, file, redis.url, provider.url, String(SLOTS)], { env: {} });
  await worker.waitForOutput(/ready/);
  const queue = new Queue('jobs', { connection: redis.client });
  return {
    name,
    pid: worker.pid,
    redis: redis.client,
    async work() {
      await queue.pause();
      await queue.addBulk(Array.from({ length: JOBS }, () => ({ name: 'job', data: { prompt: promptFor() } })));
      await queue.resume();
      while ((await queue.getJobCountByTypes('completed', 'failed')) < JOBS) await sleep(100);
      return async () => {
        assert.equal((await queue.getCompleted()).filter((job) => job.returnvalue === answerFor()).length, JOBS);
        await queue.clean(0, 0);
      };
    },
    stop: () => worker.stop('SIGKILL').then(redis.stop),
  };
}

function printTable(contenders: Contender[], rounds: Awaited<ReturnType<typeof measure>>[][]): void {
  const medians = rounds.map((results) => ({
    workerUs: median(results.map((result) => result.workerUs)),
    turnsPerSecond: median(results.map((result) => result.turnsPerSecond)),
    redisUs: median(results.map((result) => result.redisUs)),
  }));
  const baseline = medians[contenders.findIndex(({ name }) => name === BASELINE)] as (typeof medians)[number];
  console.log('| Worker | Worker CPU a turn | Turns a second | Redis CPU a turn |\n| --- | --- | --- | --- |');
  for (const [i, row] of medians.entries()) {
    const cell = (field: keyof typeof row, unit: string) =>
      `${Math.round(row[field])}${unit} (${(row[field] / baseline[field]).toFixed(2)}×)`;
    console.log(
      `| ${contenders[i]?.name} | ${cell('workerUs', ' µs')} | ${cell('turnsPerSecond', '')} | ${cell('redisUs', ' µs')} |`,
    );
  }
  report('Turns a second that one Redis core can carry', 1e6 / (medians[0]?.redisUs as number));
}
