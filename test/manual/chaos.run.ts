import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { PREFIX } from '../../src/shared/store/keys.js';
import { Store } from '../../src/shared/store/store.js';
import { checkAftermath } from '../support/crashes/aftermath.js';
import { type Night, PATIENCE, startNight } from '../support/crashes/night.js';
import { freezeDatabase, killDatabase } from '../support/crashes/outages.js';
import { watchEndedRows } from '../support/crashes/reader.js';
import { DATABASES } from '../support/database.js';
import { until } from '../support/until.js';

const { CHAOS_SEEDS = '20', CHAOS_FIRST_SEED = '1', TEST_DATABASE } = process.env;
const FAULTS_PER_SEED = 6;
const RESUME_MS = 15_000;
const REQUESTS = ['is_model', 'tool:send', 'used', 'attempt', 'ending', 'appetite'];

const resumeTimes: number[] = [];

/** Each returns how many calls it may make a job repeat. `n` is a seeded number below 1,000. */
const FAULTS = {
  async killWorker(night, n) {
    await replaceWorker(night, n, 'SIGKILL');
    return 1;
  },
  async killWorkerAndTimeTheTakeover(night, n) {
    const killedAt = performance.now();
    const replaced = replaceWorker(night, n, 'SIGKILL');
    const runs = await tokensOfRuns(night);
    await Promise.all([
      replaced,
      until(async () => !(await tokensOfRuns(night)).some((token) => runs.includes(token)), PATIENCE).then(() =>
        resumeTimes.push(performance.now() - killedAt),
      ),
    ]);
    return 1;
  },
  async stopWorker(night, n) {
    await replaceWorker(night, n, 'SIGTERM');
    return 0;
  },
  async freezeWorker(night, n) {
    const worker = night.workers[n % 2];
    worker?.signal('SIGSTOP');
    await sleep(15 * n);
    worker?.signal('SIGCONT');
    return 1;
  },
  async killRedis(night, n) {
    await night.redis.kill();
    await sleep(n % 4 ? n : 10_000);
    await night.redis.restart();
    return 1;
  },
  async killDatabase(night, n) {
    const mend = await killDatabase(night);
    await sleep(n % 4 ? n : 12_000);
    await mend();
    return 0;
  },
  async freezeDatabase(night, n) {
    const mend = await freezeDatabase(night);
    await sleep(15 * n);
    await mend();
    return 0;
  },
  async cutConnections(night) {
    night.proxy.cutAll();
    return 0;
  },
  async loseReply(night, n) {
    const client = await night.proxy.loseReplyTo(REQUESTS[n % REQUESTS.length] as string);
    // Left open, the connection is silent until the worker gives up on it, and its locks may run out.
    if (n % 5) client.resetAndDestroy();
    else await until(() => client.destroyed, PATIENCE);
    return n % 5 ? 0 : 1;
  },
  async killApi(night) {
    await night.api.stop('SIGKILL');
    night.api = await night.add('api', { PORT: String(night.api.port) });
    return 0;
  },
} satisfies Record<string, (night: Night, n: number) => Promise<number>>;

async function replaceWorker(night: Night, n: number, signal: NodeJS.Signals) {
  night.workers[n % 2]?.signal(signal);
  night.workers[n % 2] = await night.addWorker();
}

async function tokensOfRuns(night: Night) {
  const { client } = night.redis;
  const ids = (await client.keys(`${PREFIX}job_*[0-9]`)).map((key) => key.slice(PREFIX.length));
  const jobs = await new Store(client).read.records<{ attempt?: number; token: string }>(ids);
  await sleep(100);
  return jobs.flatMap((job) => (job?.attempt ? job.token : []));
}

const databases = DATABASES.filter((database) => !TEST_DATABASE || database === TEST_DATABASE);
const seeds = Array.from({ length: Number(CHAOS_SEEDS) }, (_, i) => Number(CHAOS_FIRST_SEED) + i);
const step = fc.tuple(fc.constantFrom(...(Object.keys(FAULTS) as (keyof typeof FAULTS)[])), fc.nat(999));

const runs = seeds.flatMap((seed) => databases.map((database) => ({ seed, database })));

test.concurrent.for(runs)('seed $seed on $database', async ({ seed, database }, { onTestFinished }) => {
  const plan = fc.sample(fc.noBias(step), { seed, numRuns: FAULTS_PER_SEED });
  const night = await startNight({ rows: 300, workers: 2, database });
  const reader = watchEndedRows(night, night.batchId);
  onTestFinished(() => Promise.allSettled([reader.stop(), night.stop()]).then(() => {}));
  let crashes = 0;
  for (const [name, n] of plan) {
    await night.strike(() => {}, 5 + (n % 40));
    crashes += await FAULTS[name](night, n);
  }
  const { bill, spent, repeatedCalls } = await checkAftermath(night, { crashes });
  expect(await reader.stop()).toBeGreaterThan(night.rows);
  console.log(
    `Seed ${seed} on ${database}: ${plan.map(([name]) => name).join(', ')}. Repeated ${repeatedCalls} calls; billed $${bill / 1e9}, spent $${spent / 1e9}.`,
  );
});

afterAll(() => {
  if (resumeTimes.length === 0) return;
  const seconds = resumeTimes.toSorted((a, b) => a - b).map((ms) => (ms / 1000).toFixed(1));
  console.log(
    `After ${seconds.length} kills, the last job resumed in ${seconds[seconds.length >> 1]} s at the median and ${seconds.at(-1)} s at most.`,
  );
  expect(Math.max(...resumeTimes)).toBeLessThan(RESUME_MS);
});
