import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { memoryMb, report } from '../support/measure.js';
import { promptFor, rowsForm, withRig } from '../support/rig.js';

export async function upload(): Promise<void> {
  await withRig({ slots: 100 }, async (rig) => {
    const redis = rig.redis.client;
    async function timed(what: string, status: number, send: () => ReturnType<typeof rig.get>) {
      await redis.config('SET', 'slowlog-log-slower-than', '1000', 'slowlog-max-len', '100000');
      await redis.slowlog('RESET');
      const startedAt = performance.now();
      const reply = await send();
      report(what, (performance.now() - startedAt) / 1000, 's');
      assert.equal(reply.status, status);
      const slow = (await redis.slowlog('GET', -1)) as [id: number, at: number, microseconds: number][];
      report('  its longest Redis command, at most', Math.max(1000, ...slow.map((entry) => entry[2])) / 1000, 'ms');
      return reply.body;
    }
    const shape = { delayMs: 1000 };
    const fitting = rowsForm(100_000, shape);
    const { id } = await timed('Accepting 100,000 rows of 1 KB', 202, () => rig.post('/v1/batches', fitting));
    report("  the API's peak memory", memoryMb(rig.api.pid, 'VmHWM'), 'MB');
    await timed('Pausing', 200, () => rig.post(`/v1/batches/${id}/pause`));
    await timed('Cancelling', 200, () => rig.post(`/v1/batches/${id}/cancel`));
    const results = await timed('Exporting', 200, () => rig.get(`/v1/batches/${id}/results`));
    assert.equal(results.trim().split('\n').length, 100_000);
    await timed('Deleting', 200, () => rig.delete(`/v1/batches/${id}`));
    report("The API's peak memory through all that", memoryMb(rig.api.pid, 'VmHWM'), 'MB');

    const api = await rig.add('api');
    const sheet = new FormData();
    sheet.set('options', JSON.stringify({ template: '{{text}}', first: 1 }));
    sheet.set('file', new Blob(['name,text\n', `Acme,${promptFor(shape)}\n`.repeat(100_000)]), 'rows.csv');
    await timed('Accepting the same as CSV, through a template', 202, () => api.post('/v1/batches', sheet));
    report("  the API's peak memory", memoryMb(api.pid, 'VmHWM'), 'MB');
  });
}

export async function sharing(): Promise<void> {
  await withRig({ slots: 100 }, async (rig) => {
    const second = { turns: 1, delayMs: 1000 };
    const backlog = await rig.submit(5000, second);
    await sleep(2100);
    const startedAt = performance.now();
    const singles = await Promise.all(
      Array.from({ length: 10 }, () => rig.post('/v1/jobs?wait=60', { prompt: promptFor(second) })),
    );
    assert.ok(singles.every(({ body }) => body.status === 'completed'));
    report('Ten 1-second jobs behind a batch of 5,000', (performance.now() - startedAt) / 1000, 's');
    await rig.post(`/v1/batches/${backlog}/cancel`);

    for (const turns of [5, 20]) {
      const ids = [await rig.submit(10_000, { tag: 'first', turns, delayMs: 100 })];
      await sleep(2000);
      ids.push(await rig.submit(10_000, { tag: 'second', turns: 5, delayMs: 100 }));
      await rig.provider.tally();
      await sleep(10_000);
      const { first = [], second: other = [] } = (await rig.provider.tally()).arrivals;
      report(
        `Share of the calls for a batch of ${turns}-turn jobs, beside a later one of 5-turn jobs`,
        (100 * first.length) / (first.length + other.length),
        '%',
      );
      for (const id of ids) await rig.post(`/v1/batches/${id}/cancel`);
    }
  });
}
