// Orders of events that could strand a job, and that are too rare to leave to the random search.
import { afterAll, beforeEach, expect, test } from 'vitest';
import { DAY_MS } from '../src/shared/domain/days.js';
import { cancelWork, purgeBatch, removeWork } from '../src/shared/work/end-work.js';
import { loadRows } from '../src/shared/work/refill.js';
import { reopen, submitBatch } from './support/ledger/people.js';
import { callModel, callTool, claim, finish, land, step } from './support/ledger/workers.js';
import { openStores, type World } from './support/ledger/world.js';
import { startRedis } from './support/redis.js';

const redis = await startRedis({ appendonly: 'no' });
const stores = await openStores(redis.client);
afterAll(() => Promise.all([stores.close(), redis.stop()]));

let world: World;
beforeEach(async () => {
  world = await stores.newWorld(1);
});

const recordOf = (id) => world.seen.byId.get(id);
const setPoolBudget = (usd) => world.store.steer.setBudgets([{ id: 'pool', usd, per: 'day' }]);

async function start(id) {
  await world.dispatch();
  return claim(
    world,
    world.entries.findLast((entry) => entry.id === id),
  );
}

async function startJob() {
  const id = world.newId('job');
  await world.store.steer.createJob({ id, label: 'other' }, '{}', 0);
  return start(id);
}

async function startRow(rows = 1) {
  const { id } = await submitBatch(world, { total: rows });
  await loadRows(world.backend, id, rows);
  return start(world.seen.jobs[0].id);
}

async function delegate(run) {
  const child = { id: world.newId('job'), label: 'other' };
  await step(world, run, 'delegate', { child, spec: '{}' });
  return child.id;
}

test('a paused job reserves nothing for the sub-agent that it left at work', async () => {
  await setPoolBudget(10_000);
  const parent = await startJob();
  const child = await delegate(parent);
  await callTool(world, parent, 20_000);
  expect(await callModel(world, await start(child), 50)).toBe('held');
  expect(recordOf(parent.job).status).toBe('paused');
  expect(recordOf('pool').reserved).toBeUndefined();
});

test('under an ample budget a job reserves only once it waits for its caller, or the budget turns short', async () => {
  const [asks, goesOn] = [await startJob(), await startJob()];
  await setPoolBudget(1e9);
  for (const run of [asks, goesOn]) {
    await callModel(world, run, 50);
    land(world, run, 'reply');
    await step(world, run, 'save');
  }
  expect(recordOf('pool').reserved).toBeUndefined();

  await step(world, asks, 'park', { awaits: 'answered', pending: '[{}]' });
  expect(recordOf('pool').reserved).toMatchObject({ jobs: 1, idle_usd: recordOf(asks.job).share.usd });

  await setPoolBudget(recordOf('pool').spent_usd + 10 * recordOf(asks.job).share.usd);
  expect(await callModel(world, goesOn, 50)).toBe('held');
  expect(recordOf('pool').reserved).toMatchObject({ jobs: 2, moving: 1 });
});

test('a job that began under an ample budget does not wait behind one that has reserved since', async () => {
  const [early, later] = [await startJob(), await startJob()];
  const callForNothing = async (run) => {
    await callModel(world, run, 50);
    land(world, run, 'refused');
    await step(world, run, 'save');
  };
  await setPoolBudget(1e9);
  await callForNothing(early);
  await setPoolBudget(20_000);
  await callForNothing(later);
  await setPoolBudget(1.9 * recordOf('pool').reserved.usd);
  expect(await callModel(world, early, 50)).toBe('held');
  expect(recordOf('pool').reserved.jobs).toBe(2);
});

async function standBackFirstOfTwoSubAgents() {
  const [first, other, parent] = [await startJob(), await startJob(), await startJob()];
  const children = [await delegate(parent), await delegate(parent)];
  await step(world, parent, 'park', { awaits: 'answered' });
  await setPoolBudget(2000);
  await callModel(world, first, 50);
  await callModel(world, other, 50);
  await callModel(world, await start(children[0]), 50);
  return { first, parent, children };
}

test('a job whose sub-agent stood back gains no share by waiting for an approval', async () => {
  const { parent, children } = await standBackFirstOfTwoSubAgents();
  await step(world, await start(children[1]), 'park', { awaits: 'answered', pending: '[{}]' });
  expect(recordOf(parent.job).status).toBe('waiting');
  // With a share it would keep the job ahead of its own sub-agent waiting, and so never give that share up.
  expect(recordOf(parent.job).share).toBeUndefined();
});

test('a sub-agent that stood back goes on when its sibling finds room, whoever is ahead of it', async () => {
  const { first, children } = await standBackFirstOfTwoSubAgents();
  expect(recordOf('pool').short).toBe(2);

  const sibling = await start(children[1]);
  await finish(world, first, 'end_turn');
  expect(await callModel(world, sibling, 50)).toBe('held');
  await finish(world, sibling, 'end_turn');
  expect(await start(children[0])).toBeDefined();
});

test('a job that is paused just before midnight, while others are being let go, goes on that night', async () => {
  await setPoolBudget(100);
  await callTool(world, await startJob(), 300);
  const late = await startJob();
  await setPoolBudget(200);
  await world.dispatch();
  await callTool(world, late, 300);
  world.now += DAY_MS;
  for (let pass = 0; pass < 2; pass++) {
    await world.doChores();
    world.now += 5000;
    await world.dispatch();
  }
  expect(recordOf(late.job).status).toBe('queued');
});

test('rows that were asked for before their batch was cancelled are not loaded', async () => {
  const batch = await submitBatch(world, { total: 3 });
  await cancelWork(world.backend, batch, 'Cancelled.');
  const isLooping = new Promise((resolve) => {
    world.beforeScript = () => void (world.sent.length > 20 && resolve(true));
  });
  expect(await Promise.race([isLooping, loadRows(world.backend, batch.id, 3)])).toBeUndefined();
});

test('a row that is erased just after its batch was deleted does not return to the database', async () => {
  const run = await startRow();
  // Its hold keeps it in Redis.
  await callModel(world, run, 50);
  await cancelWork(world.backend, { id: run.batch }, 'Cancelled.');
  expect(await removeWork(world.backend, [run.batch])).toBe(true);
  await purgeBatch(world.backend, run.batch);
  await removeWork(world.backend, [run.job], '{}');
  expect(world.camera.rows('select id from jobs')).toEqual([]);
});

test('a row that is retried after an outage does not find its batch paused by it', async () => {
  const run = await startRow();
  run.reports.push({ breaker: 'tool:free', failure: { detail: 'Down.', threshold: 1, outage_ms: 0 } });
  await step(world, run, 'save');
  expect(recordOf(run.batch).status).toBe('paused');
  await finish(world, run, 'error');
  await reopen(world, recordOf(run.job));
  await start(run.job);
  expect(recordOf(run.batch).status).toBe('running');
});

test.each([
  ['it was continued since, and a delivery of its entry was lost', startJob, true],
  ['only its batch had been flagged', startRow, false],
])("a cancelled job's hold ends with its worker, also if %s", async (_, begin, isContinued) => {
  const run = await begin();
  await callModel(world, run, 50);
  land(world, run, 'lost');
  await world.store.steer.cancel({ id: run.batch ?? run.job, detail: 'Cancelled.', archived: [], since: 0 });
  if (isContinued) {
    await reopen(world, recordOf(run.job));
    run.entry.attempt++;
  }
  await claim(world, run.entry);
  expect(recordOf('pool').held_usd).toBeUndefined();
});
