import assert from 'node:assert/strict';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hasEnded, TRANSITIONS } from '../src/shared/domain/status.js';
import { keys } from '../src/shared/store/keys.js';
import { ACTIONS, actionArbitrary, answer } from './support/ledger/actions.js';
import { checkInvariants } from './support/ledger/invariants.js';
import { payersOf, type Snapshot, sum, takeSnapshot } from './support/ledger/snapshot.js';
import { DAY_MS, NO_DEADLINE, World } from './support/ledger/world.js';
import { startRedis, type TestRedis } from './support/redis.js';

// For a longer search: LEDGER_SEED=7 LEDGER_RUNS=500 npx vitest run ledger-property
const { LEDGER_SEED = '1', LEDGER_RUNS = '15' } = process.env;
const KEY_BUDGET = 6000;
/** Scripts that must change nothing however late they come again. The others are a person's orders, or upkeep. */
const ONCE_ONLY =
  /^(claim|hold|save|finish|park|back-off|delegate|deliver|create-job|stage-rows|commit-batch|reopen-jobs)$/;

let redis: TestRedis;
let world: World;
let seen: Snapshot;
const repliesSeen = new Set<string>();

beforeAll(async () => {
  redis = await startRedis({ appendonly: 'no' });
  world = new World(redis.client);
  world.afterScript = async ([script], [word]) => {
    repliesSeen.add(`${script} ${word}`);
    const before = seen;
    seen = await takeSnapshot(world.store);
    checkInvariants(seen);
    for (const { id, status } of seen.jobs) {
      const from = before.byId.get(id)?.status ?? 'queued';
      assert.ok(
        from === status || TRANSITIONS[from].includes(status),
        `${script} took ${id} from ${from} to ${status}.`,
      );
    }
  };
});
afterAll(() => redis.stop());

test('no interleaving of the scripts overspends, counts twice, or strands a job', {
  timeout: 10_000 * Number(LEDGER_RUNS),
}, async () => {
  const actions = fc.array(actionArbitrary, { minLength: 1, maxLength: 300, size: 'max' });
  const property = fc.asyncProperty(fc.nat(999), actions, async (n, script) => {
    await world.reset();
    seen = await takeSnapshot(world.store);
    await setPeriodBudgets(KEY_BUDGET, n % 2 ? 20_000 : undefined);
    await ACTIONS.submitBatch(world, seen, () => undefined, n);
    for (const [name, target, variant] of script) {
      const pick = <Item>(items: Item[]) => items[target % items.length];
      if (name === 'repeat') await deliverAgain(world.sent.at(-1));
      else if (name === 'deliverLate') await deliverAgain(pick(world.sent));
      else await ACTIONS[name](world, seen, pick, variant);
    }
    checkDailyBudget();
    await drain();
    checkBills();
    await checkLogs();
    await removeEverything();
  });
  await fc.assert(property, {
    seed: Number(LEDGER_SEED),
    numRuns: Number(LEDGER_RUNS),
    interruptAfterTimeLimit: 8000 * Number(LEDGER_RUNS),
    markInterruptAsFailure: true,
    includeErrorInReport: true,
  });

  const reached = ['held', 'parked', 'later', 'over_budget', 'fenced'].map((word) => `hold ${word}`);
  expect([...repliesSeen]).toEqual(
    expect.arrayContaining([...reached, 'claim stale', 'reopen-jobs reopened', 'resume budget_too_low']),
  );
});

function setPeriodBudgets(keyUsd?: number, poolUsd?: number) {
  const budgets = [
    { id: 'key:k', usd: keyUsd, per: 'day' },
    { id: 'pool', usd: poolUsd, per: 'month' },
  ];
  return world.send('set-period-budgets', { budgets });
}

async function deliverAgain(message: World['sent'][number] | undefined) {
  if (!message) return;
  const before = seen;
  await world.send(...message);
  // A claim that finds its batch cancelled ends the job, whenever it comes.
  const isCancelling = before.batches.some((batch) => batch.cancel_detail && !batch.finished_at);
  if (ONCE_ONLY.test(message[0]) && !isCancelling) assert.deepEqual(seen.all, before.all);
}

/** Lets the pool run on. A person steps in only where the store asks for one, so a lost wake-up shows. */
async function drain() {
  const mostRounds = 40 + seen.jobs.length;
  for (let round = 0; seen.jobs.some((job) => !hasEnded(job.status)); round++) {
    assert.ok(round < mostRounds, `Stranded: ${JSON.stringify(seen.all.filter((record) => !record.finished_at))}`);
    world.now += 130_000;
    if (round === 3) await setPeriodBudgets();
    if (round === 1) await world.send('resume', { id: 'pool', deadline: NO_DEADLINE });
    for (const { id } of seen.batches.filter(({ status }) => status === 'paused')) {
      await world.send('resume', { id, budget: { usd: 1e9 }, deadline: NO_DEADLINE });
    }
    for (const { id } of seen.jobs.filter(({ status, pending }) => status === 'waiting' && pending))
      await answer(world, id);
    await ACTIONS.sweep(world);
    await world.dispatch();
    for (const entry of world.entries) {
      const run = seen.byId.get(entry.id)?.wake === entry.wake && (await world.claim(entry));
      if (!run) continue;
      if (Object.keys(seen.byId.get(run.job)?.children ?? {}).length > 0)
        await world.step(run, 'park', { awaits: 'answered' });
      else if ((await world.hold(run, { isModel: true, input: 50, limited: true })) === 'held')
        await world.finish(run, 'completed', 'end_turn');
    }
  }
  // Frozen workers wake at last, and correct what was charged for them.
  for (const run of world.runs) {
    world.land(run, 'reply', 0.5);
    await world.step(run, 'save');
  }
  assert.deepEqual([...seen.places.keys()], []);
}

function checkDailyBudget() {
  const owned = world.bills.filter((bill) => seen.byId.get(bill.job)?.owner);
  for (const day of new Set(owned.map((bill) => bill.period))) {
    assert.ok(
      sum(
        owned.filter((bill) => bill.period === day),
        (bill) => bill.usd,
      ) <= KEY_BUDGET,
    );
  }
}

function checkBills() {
  for (const work of [...seen.jobs, ...seen.batches]) {
    const bills = world.bills.filter((bill) => payersOf(seen, bill.job).includes(work.id));
    const usd = sum(bills, (bill) => bill.usd);
    const { spent_usd = 0, unconfirmed_usd = 0 } = work;
    assert.ok(spent_usd - unconfirmed_usd <= usd && usd <= spent_usd, `${work.id} was billed ${usd}.`);
    assert.ok(sum(bills, (bill) => bill.tokens) <= (work.spent_tokens ?? 0));
  }
}

/** Each step is stored once, in order, and no run writes after its successor has. */
async function checkLogs() {
  for (const { id } of seen.jobs) {
    const log = (await world.redis.lrange(keys.log(id), 0, -1)).map((entry) => JSON.parse(entry));
    const marks = log
      .filter(({ type }) => type === 'mark')
      .map(({ token, seq }) => `${token} ${String(seq).padStart(3, '0')}`);
    assert.deepEqual(marks, [...new Set(marks)].sort());
    assert.equal(log.at(-1).type, 'job.finished');
  }
}

async function removeEverything() {
  await ACTIONS.sweep(world);
  for (const id of await world.redis.zrange(keys.ended, '0', '-1')) {
    await world.store.run('remove', { id });
    await world.store.run('remove-rows', { batch: id });
  }
  world.now += 31 * DAY_MS;
  for (let pass = 0; pass < 3; pass++) await world.store.run('dispatch', { rows_queue: `${keys.due}:none` });
  const { names } = await takeSnapshot(world.store);
  assert.deepEqual(
    names.filter((name) => !/^(pool|tally|models|due|(key|model|provider|tool|sub-agents):\w+)$/.test(name)),
    [],
  );
}
