import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { describe, expect, test } from 'vitest';
import { checkAnswers, resultsOf, startScene, stoppingAt, whenOutOfRedis } from '../support/crashes/scene.js';
import { archivedIds, DATABASES, query } from '../support/database.js';
import { rows, startEndpoint, workOn } from '../support/jobs.js';
import { takesTurns } from '../support/pool.js';
import { spawnStipend } from '../support/stipend.js';
import { until } from '../support/until.js';

const MOVE = 'update "archive" set "position"';
/** Each is what a process was about to send. */
const STEPS_OF_A_MOVE = [
  [MOVE, 'insert into "jobs"'],
  [MOVE, 'insert into "logs"'],
  [MOVE, 'insert into "webhooks"'],
  [MOVE, 'commit'],
  [MOVE, 'commit', 'redis .*forget'],
  ['redis .*forget', 'redis'],
];
const ROWS = 'insert into "batch_rows"';
const LAST_CHUNK = 'update "batches" set .*"plan"';
const STEPS_OF_AN_UPLOAD = [[ROWS, ROWS], [LAST_CHUNK, 'commit'], ['redis .*create-batch']];

describe.concurrent('kill -9', { timeout: 120_000 }, () => {
  test.for(DATABASES)(
    'at each step of a move to %s loses nothing, and stores nothing twice',
    async (database, context) => {
      const receiver = await startEndpoint();
      const closedDoor = createServer((socket) => socket.destroy());
      await once(closedDoor.listen(0, '127.0.0.1'), 'listening');
      context.onTestFinished(() => void [receiver.close(), closedDoor.close()]);
      const scene = await startScene(context, {
        database,
        workers: 0,
        config: {
          webhooks: { secret: `whsec_${btoa('a key for these tests only')}`, allow_hosts: ['127.0.0.1'] },
          defaults: { tools: ['demo_lookup'], webhook_url: receiver.url },
        },
        standIn: { reply: takesTurns(3) },
      });
      await scene.api.stop();

      // A process that cannot reach the database leaves all that it does on the feed.
      const cutOff = await scene.add('up', {
        DATABASE_URL: `postgres://127.0.0.1:${(closedDoor.address() as AddressInfo).port}/stipend`,
      });
      const jobs = await Promise.all(rows(5).map(workOn(cutOff).run));
      const transcripts = await Promise.all(jobs.map(workOn(cutOff).messages));
      await cutOff.stop();

      for (const step of STEPS_OF_A_MOVE) {
        const env = { REDIS_URL: scene.redis.url, DATABASE_URL: scene.databaseUrl, ...stoppingAt(step) };
        const victim = spawnStipend(['api'], { cwd: scene.cwd, env });
        context.onTestFinished(() => victim.signal('SIGKILL'));
        expect(await victim.exited, String(step)).toBe('SIGKILL');
        const archived = await archivedIds(scene.databaseUrl);
        for (const { id } of jobs)
          expect(
            archived.includes(`logs ${id}`) || (await scene.redis.client.exists(`{stipend}:${id}:log`)),
          ).toBeTruthy();
      }

      const { read, messages } = workOn(await scene.add('up'));
      await whenOutOfRedis(scene, ...jobs);
      expect(await Promise.all(jobs.map(read))).toEqual(jobs);
      expect(await Promise.all(jobs.map(messages))).toEqual(transcripts);
      const [{ nanos }] = await query(scene.databaseUrl, 'select sum(cost) as nanos from spend');
      expect(Number(nanos)).toBe(scene.standIn.billNanos);
      await until(() => receiver.requests.length >= jobs.length);
      expect(receiver.requests.map(({ body }) => JSON.parse(body).data.id).sort()).toEqual(
        jobs.map(({ id }) => id).sort(),
      );
    },
  );

  test.for(DATABASES)('in the middle of an erasure leaves nothing of the row in %s', async (database, context) => {
    const scene = await startScene(context, { database, standIn: { reply: takesTurns(1) } });
    const batch = await scene.runBatch(0, { jobs: [{ prompt: 'Secret.', custom_id: 'a' }] });
    const [row] = await resultsOf(scene, batch);
    const victim = await scene.add('api', stoppingAt(['redis .*remove', 'redis']));
    await expect(victim.delete(`/v1/jobs/${row.id}`)).rejects.toThrow();
    await scene.when(row, ({ erased }) => erased);
    await whenOutOfRedis(scene, row);
    expect(await query(scene.databaseUrl, 'select data from batch_rows')).toEqual([
      { data: '{"fields":{"custom_id":"a"}}' },
    ]);
  });

  test.for(DATABASES)('or a freeze in an upload to %s leaves a whole batch or nothing', async (database, context) => {
    const scene = await startScene(context, { database, standIn: { reply: takesTurns(1) } });
    const request = { jobs: rows(1200), first: 1 };
    const [frozen, ...victims] = await Promise.all([
      scene.add('api', stoppingAt([LAST_CHUNK, 'commit', 'redis time'], 'SIGSTOP')),
      ...STEPS_OF_AN_UPLOAD.map((step) => scene.add('api', stoppingAt(step))),
    ]);
    const late = frozen.post('/v1/batches', request);
    await frozen.waitForOutput(/Stopping here/);
    for (const victim of victims) await expect(victim.post('/v1/batches', request)).rejects.toThrow();
    expect((await scene.get('/v1/batches')).body.data).toEqual([]);
    await until(async () => (await archivedIds(scene.databaseUrl)).length === 0);

    // Its rows are gone by now, so it must not make their batch exist.
    frozen.signal('SIGCONT');
    expect((await late).status).toBe(503);
    expect(await scene.redis.client.keys('{stipend}:batch_*')).toEqual([]);

    const unanswered = await scene.add('api', stoppingAt(['redis .*create-batch', 'redis']));
    const again = ['/v1/batches', { jobs: rows(3) }, { 'idempotency-key': 'once' }] as const;
    await expect(unanswered.post(...again)).rejects.toThrow();
    await checkAnswers(scene, (await scene.post(...again)).body);
    expect([(await scene.get('/v1/batches')).body.data.length, scene.standIn.callCount]).toEqual([1, 3]);
  });
});
