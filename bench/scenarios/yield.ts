// How much finished work a budget buys, and how much it slows work down.
import assert from 'node:assert/strict';
import { report } from '../support/measure.js';
import { ANSWER, type Kind, type Site, withSite } from '../support/workloads.js';

const JOBS = 1000;
const ALL: Kind[] = ['small', 'sub-agents in turn', 'sub-agents at once', 'approval', '20 turns', 'growing'];
const KINDS = ALL.filter((kind) => kind.includes(process.env.WORKLOAD ?? ''));
const KEY = 'a-key-for-the-benchmark';

/** The mean bill of a job. 21 jobs have each length of a growing one once. */
function measureCosts(): Promise<Map<Kind, number>> {
  return withSite({ delayMs: 0 }, async (site) => {
    const costs = new Map<Kind, number>();
    for (const kind of KINDS) {
      site.standIn.reset();
      await site.submit(kind, 21);
      await site.rest();
      costs.set(kind, site.standIn.billUsd / 21);
    }
    return costs;
  });
}

/** Jobs of 20 turns come as ten batches under the pool's budget, and the others as one batch under its own. */
function run<Value>(
  kind: Kind,
  usd: number | undefined,
  delayMs: number,
  measure: (site: Site, ids: string[]) => Promise<Value>,
) {
  const isShared = kind === '20 turns';
  const config = isShared && usd ? { budget: { usd, per: 'month' } } : {};
  return withSite({ config, delayMs }, async (site) => {
    const submitting = isShared
      ? Array.from({ length: 10 }, () => site.submit(kind, JOBS / 10))
      : [site.submit(kind, JOBS, usd ? { budget: { usd } } : {})];
    return measure(site, await Promise.all(submitting));
  });
}

async function shareCompleted(site: Site, ids: string[], budgetUsd: number): Promise<number> {
  await site.rest();
  assert.equal(await site.spentUsd(), site.standIn.billUsd);
  assert.ok(site.standIn.billUsd <= budgetUsd);
  const jobs = (await Promise.all(ids.map(site.results))).flat();
  const completed = jobs.filter((job) => job.status === 'completed' && job.output === ANSWER);
  return (100 * completed.reduce((sum, job) => sum + job.spent.usd, 0)) / budgetUsd;
}

export async function budgetYield(): Promise<void> {
  const costs = await measureCosts();
  for (const worth of process.env.WORTH ? [Number(process.env.WORTH)] : [60, 600]) {
    for (const [kind, cost] of costs) {
      const usd = worth * cost;
      report(
        `${kind}, under a budget worth ${worth}`,
        await run(kind, usd, 50, (site, ids) => shareCompleted(site, ids, usd)),
        '%',
      );
    }
    const usd = (worth * [...costs.values()].reduce((sum, cost) => sum + cost)) / costs.size;
    const config = { keys: [{ name: 'team', key: KEY, role: 'admin', budget: { usd, per: 'month' } }] };
    const share = await withSite({ config, delayMs: 50, key: KEY }, async (site) => {
      const ids = await Promise.all(KINDS.map((kind) => site.submit(kind, JOBS)));
      return shareCompleted(site, ids, usd);
    });
    report(`A batch of each under one key's budget, worth ${worth} of the mean job`, share, '%');
  }
}

export async function budgetSpeed(): Promise<void> {
  for (const [kind, cost] of await measureCosts()) {
    const seconds = (times?: number) =>
      run(kind, times && times * JOBS * cost, 300, async (site, ids) => {
        const startedAt = performance.now();
        await site.rest();
        const took = (performance.now() - startedAt) / 1000;
        assert.ok((await Promise.all(ids.map(site.results))).flat().every((job) => job.output === ANSWER));
        return took;
      });
    const free = await seconds();
    report(`${kind}, with no budget`, free, 's');
    for (const times of [10, 1.1])
      report(`  under ${times} times its cost`, (await seconds(times)) / free, 'times as long');
  }
}

export async function learnedCap(): Promise<void> {
  for (const [kind, jobs] of [
    ['reasoning', 200],
    ['log-normal', JOBS],
  ] as const) {
    const bill = (options: object) =>
      withSite({ slots: 40, delayMs: 20 }, async (site) => {
        const id = await site.submit(kind, jobs, options);
        await site.rest();
        assert.ok((await site.results(id)).every((job) => job.output === ANSWER));
        return site.standIn.billUsd;
      });
    report(
      `${kind}: the bill under a budget`,
      (await bill({ budget: { usd: 1000 } })) / (await bill({})),
      'times the uncut one',
    );
  }
}
