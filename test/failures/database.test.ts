import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openArchive } from '../../src/shared/archive/archive.js';
import { freezeDatabase, killDatabase } from '../support/crashes/outages.js';
import {
  checkAnswers,
  poolNanos,
  startScene,
  whenExplained,
  whenOutOfRedis,
  whenReady,
  whenUnready,
} from '../support/crashes/scene.js';
import { DATABASES, query } from '../support/database.js';
import { gate } from '../support/gate.js';
import { rows, workOn } from '../support/jobs.js';
import { takesTurns } from '../support/pool.js';
import { tempFolder } from '../support/processes.js';

const ROWS = 150;
const OUTAGES = [
  { database: 'sqlite', is: 'locked', strike: freezeDatabase, says: /database/ },
  { database: 'postgres', is: 'killed', strike: killDatabase, says: /database is not answering/ },
  { database: 'postgres', is: 'frozen', strike: freezeDatabase, says: /database is not answering/ },
] as const;

/** A batch whose first calls are in flight, and stay so until `open`. Most of its rows are still in the database. */
async function startBatchInFlight(context, database) {
  const { opened, open } = gate();
  const scene = await startScene(context, {
    database,
    env: { STIPEND_CONCURRENCY: '4' },
    standIn: { reply: (call) => opened.then(() => takesTurns(1)(call)) },
  });
  const { body: batch } = await scene.post('/v1/batches', { jobs: rows(ROWS) });
  await scene.standIn.waitForCalls(4);
  return { scene, batch, open };
}

describe.concurrent('the database', { timeout: 120_000 }, () => {
  test.for(OUTAGES.filter(({ database }) => DATABASES.includes(database)))(
    '$database is $is: calls in flight are stored, new rows wait, a process starts, and all goes on',
    async ({ database, strike, says }, context) => {
      const { scene, batch, open } = await startBatchInFlight(context, database);
      const mend = await strike(scene);
      await Promise.all([whenExplained(scene, batch, says), whenUnready(scene, says)]);
      open();

      const standing = await scene.when(batch, ({ counts }) => counts.completed >= 4 && counts.running === 0);
      expect(standing).toMatchObject({ status: 'running', detail: expect.stringContaining('New rows wait') });
      expect(scene.standIn.callCount).toBeLessThan(ROWS);
      // Only now, since a new process can read rows from a locked SQLite until its first write has failed.
      const late = scene.add('up');
      const [single, refusal] = await Promise.all([
        workOn(await late).run({ prompt: 'Alone.' }),
        scene.post('/v1/batches', { jobs: rows(1) }),
      ]);
      expect(single.output).toBe('Answer to Alone.');
      expect([refusal.status, refusal.body.error.message]).toEqual([503, expect.stringMatching(says)]);

      await mend();
      await Promise.all([whenReady(scene), whenReady(await late)]);
      await checkAnswers(scene, batch);
      await whenOutOfRedis(scene, batch, single);
      expect([scene.standIn.callCount, await poolNanos(scene)]).toEqual([ROWS + 1, scene.standIn.billNanos]);
      expect(scene.output()).not.toMatch(/\n\s+at /);
    },
  );

  test.for(DATABASES)(
    '%s is behind, though it answers: new rows wait until it has caught up',
    async (database, context) => {
      const { scene, batch, open } = await startBatchInFlight(context, database);
      await query(scene.databaseUrl, 'alter table jobs rename column output to hidden');
      const single = await scene.start();
      await whenExplained(scene, batch, /database is behind/);
      open();
      await scene.when(single, ({ status }) => status === 'completed');
      await scene.when(batch, ({ counts }) => counts.completed >= 4 && counts.running === 0);
      expect(scene.standIn.callCount).toBeLessThan(ROWS);

      await query(scene.databaseUrl, 'alter table jobs rename column hidden to output');
      await checkAnswers(scene, batch);
      expect(scene.standIn.callCount).toBe(ROWS + 1);
    },
  );

  test('a connection to SQLite that has waited in vain for the lock goes on to see what others write', async (context) => {
    const databaseUrl = `sqlite:${join(tempFolder(), 'stipend.db')}`;
    const archive = await openArchive(databaseUrl);
    context.onTestFinished(() => archive.close());
    await archive.migrate();
    const mend = await freezeDatabase({ databaseUrl, postgres: undefined });
    await expect(archive.probe()).rejects.toThrow('locked');
    await mend();
    await archive.state();
    await query(databaseUrl, "update archive set position = '7-0'");
    expect((await archive.state()).position).toBe('7-0');
  });

  test('with no worker, work says so, and goes on when one starts', async (context) => {
    const scene = await startScene(context, { workers: 0, standIn: { reply: takesTurns(1) } });
    const job = await scene.start();
    const { body: batch } = await scene.post('/v1/batches', { jobs: rows(2) });
    await Promise.all([job, batch].map((work) => whenExplained(scene, work, /No worker is running/)));
    const worker = await scene.add('worker');
    await checkAnswers(scene, batch);
    await scene.atRest(job);

    await worker.stop('SIGKILL');
    await whenExplained(scene, await scene.start(), /No worker is running/);
  });
});
