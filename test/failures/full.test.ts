import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, type TestContext, test } from 'vitest';
import {
  checkAnswers,
  poolNanos,
  resultsOf,
  type Scene,
  startScene,
  whenExplained,
  whenOutOfRedis,
  whenReady,
  whenUnready,
} from '../support/crashes/scene.js';
import { DATABASES, query } from '../support/database.js';
import { gate } from '../support/gate.js';
import { rows, startEndpoint, workOn } from '../support/jobs.js';
import { MODEL, takesTurns } from '../support/pool.js';
import { startPostgres } from '../support/postgres.js';
import { tempFolder } from '../support/processes.js';
import { startStandIn } from '../support/stand-in.js';
import { startRole } from '../support/stipend.js';
import { until } from '../support/until.js';

const MB = 2 ** 20;
const noise = (bytes: number) => randomBytes(bytes * 0.75).toString('base64');

async function usedMemory({ redis }: Scene) {
  return Number(/used_memory:(\d+)/.exec(await redis.client.info('memory'))?.[1]);
}

/** Jobs of 8 turns, whose tool gives 40 KB that hardly compress. `beforeReply` may hold a call back. */
async function startLongJobs(context: TestContext, options, beforeReply = (_call): unknown => undefined) {
  const [tool, pages] = [await startEndpoint(), new Map<string, string>()];
  context.onTestFinished(tool.close);
  tool.reset(({ body }) => pages.set(JSON.parse(body).page, noise(40_000)).get(JSON.parse(body).page) as string);
  const scene = await startScene(context, {
    ...options,
    provider: { max_concurrent: 100 },
    config: { tools: { fetch: { http: tool.url } }, defaults: { tools: ['fetch'] } },
    standIn: {
      record: false,
      async reply(call) {
        await beforeReply(call);
        const toolCalls = [{ name: 'fetch', arguments: { page: `${call.prompt}/${call.turn}` } }];
        return call.turn < 8 ? { toolCalls } : { text: `Answer to ${call.prompt}` };
      },
    },
  });
  async function checkTranscripts(batch) {
    await checkAnswers(scene, batch);
    for (const [row, job] of (await resultsOf(scene, batch)).entries()) {
      const results = (await scene.messages(job)).filter(({ role }) => role === 'tool');
      expect(results.map(({ content }, i) => content === pages.get(`row ${row}/${i + 1}`))).toEqual(
        Array(7).fill(true),
      );
    }
    expect([scene.standIn.callCount, await poolNanos(scene)]).toEqual([batch.total * 8, scene.standIn.billNanos]);
  }
  return { scene, checkTranscripts };
}

describe.concurrent('Redis', { timeout: 120_000 }, () => {
  test.for(DATABASES)(
    'is smaller than a batch of long jobs, which %s takes whole and gives back',
    async (database, context) => {
      const options = { database, redisSettings: { maxmemory: '12mb' }, env: { STIPEND_CONCURRENCY: '20' } };
      const { scene, checkTranscripts } = await startLongJobs(context, options);
      const { body: batch } = await scene.post('/v1/batches', { jobs: rows(60) });
      await checkTranscripts(batch);
      await whenOutOfRedis(scene, batch);
      await until(async () => (await usedMemory(scene)) < 5 * MB);

      const diskBytes = async () =>
        scene.postgres
          ? Number((await query(scene.databaseUrl, "select pg_total_relation_size('logs') as bytes"))[0].bytes)
          : ['', '-wal'].reduce((sum, end) => sum + statSync(join(scene.cwd, `stipend.db${end}`)).size, 0);
      expect(await diskBytes()).toBeGreaterThan(12 * MB);
      expect((await scene.delete(`/v1/batches/${batch.id}`)).status).toBe(200);
      await until(async () => (await diskBytes()) < MB);
    },
  );

  test('is suddenly full of the logs of jobs at work, which move out', async (context) => {
    const { opened, open } = gate();
    let held = 0;
    const holdBack = ({ turn }) => turn === 7 && ++held && opened;
    const { scene, checkTranscripts } = await startLongJobs(context, { env: { STIPEND_CONCURRENCY: '16' } }, holdBack);
    const { body: batch } = await scene.post('/v1/batches', { jobs: rows(16) });
    await until(() => held === 16);
    const most = (await usedMemory(scene)) - MB;
    await scene.redis.client.config('SET', 'maxmemory', most);
    await until(async () => (await usedMemory(scene)) < most);
    open();
    await checkTranscripts(batch);
  });

  test('is nearly full and then full of something else: work says so, a process starts, and all goes on', async (context) => {
    const { opened, open } = gate();
    const reply = (call) => opened.then(() => takesTurns(2)(call));
    const scene = await startScene(context, {
      env: { STIPEND_CONCURRENCY: '4' },
      config: { defaults: { tools: ['demo_lookup'] } },
      standIn: { reply },
    });
    const { client } = scene.redis;
    const single = await scene.start();
    const { body: batch } = await scene.post('/v1/batches', { jobs: rows(100) });
    await scene.standIn.waitForCalls(4);

    await client.setrange('ballast', 20 * MB, 'x');
    await client.config('SET', 'maxmemory', Math.round((await usedMemory(scene)) / 0.9));
    await Promise.all([whenExplained(scene, batch, /Redis is nearly full/), whenUnready(scene, /nearly full/)]);
    expect((await scene.post('/v1/batches', { jobs: rows(1) })).status).toBe(503);

    await client.config('SET', 'maxmemory', 10 * MB);
    open();
    const late = await scene.add('up');
    await Promise.all([batch, single].map((work) => whenExplained(workOn(late), work, /Redis is full/)));
    await whenUnready(late, /Redis is full/);
    await until(async () => (await poolNanos(late)) === scene.standIn.billNanos);
    expect((await resultsOf(late, batch)).length).toBe(100);
    expect(await workOn(late).messages(single)).toContainEqual(expect.objectContaining({ role: 'assistant' }));

    // The process that started on a full Redis is left to do the rest.
    await client.del('ballast');
    await scene.api.stop();
    await checkAnswers(late, batch);
    expect((await workOn(late).atRest(single)).status).toBe('completed');
    expect(scene.standIn.callCount).toBe(202);
  });
});

/** A small file system of the test's own. Without the right to mount one, the test is left out. */
function mountDisk(context: TestContext, megabytes: number) {
  const folder = tempFolder();
  const { status } = spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${megabytes}m,mode=700`, 'tmpfs', folder]);
  context.skip(status !== 0, 'This user may not mount a tmpfs.');
  context.onTestFinished(() => void execFileSync('umount', ['--lazy', folder]));
  const ballast = join(folder, 'ballast');
  return {
    folder,
    fill: () => spawnSync('dd', ['if=/dev/zero', `of=${ballast}`, 'bs=4096']),
    free: () => rmSync(ballast),
  };
}

describe.concurrent('a full disk', { timeout: 120_000 }, () => {
  test.for(DATABASES)('under %s is named, a process starts, and all goes on', async (database, context) => {
    const disk = mountDisk(context, 64);
    const postgres = database === 'postgres' ? await startPostgres({}, disk.folder) : undefined;
    if (postgres) context.onTestFinished(postgres.stop);
    const { opened, open } = gate();
    const scene = await startScene(context, {
      env: { STIPEND_CONCURRENCY: '4', DATABASE_URL: postgres?.url ?? `sqlite:${disk.folder}/stipend.db` },
      standIn: { reply: (call) => opened.then(() => takesTurns(1)(call)) },
    });
    const { body: batch } = await scene.post('/v1/batches', { jobs: rows(150) });
    await scene.standIn.waitForCalls(4);
    disk.fill();
    const single = await scene.start({ metadata: { large: noise(100_000) } });
    await Promise.all([whenExplained(scene, batch, /disk is full/), whenUnready(scene, /disk is full/)]);
    open();
    await scene.when(single, ({ status }) => status === 'completed');
    await scene.api.stop();

    const late = await scene.add('up');
    await whenUnready(late, /disk is full/);
    expect((await late.post('/v1/batches', { jobs: rows(1) })).body.error.message).toMatch(/disk is full/);
    disk.free();
    await checkAnswers(late, batch);
    expect([scene.standIn.callCount, await poolNanos(late)]).toEqual([151, scene.standIn.billNanos]);
  });

  test('is given room by the removal of old work', async (context) => {
    const disk = mountDisk(context, 40);
    const env = { DATABASE_URL: `sqlite:${disk.folder}/stipend.db` };
    const scene = await startScene(context, { env, config: { retention_days: 5 / 86_400 } });
    const job = await scene.run();
    await whenOutOfRedis(scene, job);
    disk.fill();
    execFileSync('truncate', ['-s', '-2M', join(disk.folder, 'ballast')]);
    await whenUnready(scene, /disk is full/);
    await until(async () => (await scene.get(`/v1/jobs/${job.id}`)).status === 404);
  });

  test('under the private stores is named, Stipend starts on it, and all goes on', async (context) => {
    const disk = mountDisk(context, 40);
    const { opened, open } = gate();
    const standIn = await startStandIn({ reply: (call) => opened.then(() => takesTurns(1)(call)) });
    context.onTestFinished(() => standIn.close());
    const config = { providers: { 'stand-in': { base_url: standIn.url } }, defaults: { model: MODEL } };
    async function start() {
      const up = await startRole('up', { config, env: { STIPEND_DATA_DIR: disk.folder, STIPEND_CONCURRENCY: '4' } });
      context.onTestFinished(async () => void (await up.stop('SIGKILL')));
      return up;
    }
    const first = await start();
    const { body: batch } = await first.post('/v1/batches', { jobs: rows(100) });
    await standIn.waitForCalls(4);
    disk.fill();
    open();
    await first.waitForOutput(/private Redis died/);
    await whenUnready(first, /disk is full/);
    await first.stop('SIGKILL');

    const second = await start();
    await whenUnready(second, /disk is full/);
    disk.free();
    await whenReady(second);
    await checkAnswers(second, batch);
  });
});
