import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { interleaved, median, report } from '../support/measure.js';
import { USD_PER_TURN, withRig } from '../support/rig.js';

const JOBS = 1000;
const SHAPE = { turns: 5, delayMs: 300 };
const TRUE_COST = JOBS * SHAPE.turns * USD_PER_TURN;
const POOL = { workers: 2, slots: 100 };

export async function budgetSpeed(): Promise<void> {
  await withRig(POOL, async (rig) => {
    const under = (times?: number) => async () =>
      (await rig.run(JOBS, SHAPE, times ? { budget: { usd: TRUE_COST * times } } : {})).seconds;
    const [free = 0, ample = 0, tight = 0] = (await interleaved(3, [under(), under(10), under(1.1)])).map(median);
    report('With no budget', free, 's');
    report('Under 10 times the true cost', ample / free, 'times as long');
    report('Under 1.1 times the true cost', tight / free, 'times as long');
  });
}

export async function budgetCrashes(): Promise<void> {
  await withRig(POOL, async (rig) => {
    const id = await rig.submit(JOBS, SHAPE, { budget: { usd: TRUE_COST * 2 } });
    let victim = rig.workers[0];
    for (const share of [0.1, 0.35, 0.6]) {
      while ((await rig.get(`/v1/batches/${id}`)).body.counts.completed < JOBS * share) await sleep(20);
      await victim?.stop('SIGKILL');
      victim = await rig.add('worker');
    }
    const { counts, spent, usage } = await rig.rest(id);
    const { billUsd } = await rig.provider.tally();
    assert.ok(billUsd <= spent.usd && spent.usd <= TRUE_COST * 2);
    report(`Jobs finished of ${JOBS}, under $${TRUE_COST * 2} and three kill -9s`, counts.completed);
    report('Unconfirmed calls', usage.unconfirmed_calls);
    report("The provider's bill", billUsd, 'dollars');
    report('Spent, with unconfirmed holds', spent.usd, 'dollars');
  });
}

export async function rateLimit(): Promise<void> {
  const requestsPerSecond = 100;
  const providerConfig = { requests_per_minute: requestsPerSecond * 60 };
  for (const [name, config] of Object.entries({ configured: providerConfig, 'known only from 429s': {} })) {
    await withRig({ ...POOL, requestsPerSecond, providerConfig: config }, async (rig) => {
      const { seconds, tally } = await rig.run(2000, { turns: 2, delayMs: 100 });
      report(`Share of the provider's rate, ${name}`, (100 * 4000) / seconds / requestsPerSecond, '%');
      report('Requests that it refused', tally.refused);
    });
  }
}
