// What a key with one batch gets beside a key with far more work.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { httpClient } from '../../test/support/http.js';
import { median, report } from '../support/measure.js';
import { jobOf, type Site, withSite } from '../support/workloads.js';

const [BIG, SMALL] = ['the-key-with-much-work', 'the-key-with-little-work'];
const KEYS = [
  { name: 'big', key: BIG, role: 'admin' },
  { name: 'small', key: SMALL },
];
const [SLOTS, CALL_MS, SAMPLE_MS] = [100, 1000, 10_000];
/** Marks the other key's jobs. */
const OTHER = -1;

const CROWDS: Record<string, (site: Site) => Promise<unknown>> = {
  'ten batches': (site) => Promise.all(Array.from({ length: 10 }, () => site.submit('small', 1000))),
  async '10,000 single jobs'(site) {
    for (let sent = 0; sent < 10_000; sent += 50)
      await Promise.all(Array.from({ length: 50 }, () => site.post('/v1/jobs', jobOf('small', 0))));
  },
};

export async function fairness(): Promise<void> {
  for (const [scarce, provider] of Object.entries({
    slots: {},
    "the provider's rate": { requests_per_minute: 2400 },
  })) {
    for (const [crowd, submit] of Object.entries(CROWDS)) {
      await withSite({ slots: SLOTS, delayMs: CALL_MS, key: BIG, provider, config: { keys: KEYS } }, async (site) => {
        const { standIn } = site;
        const [usual, other] = [standIn.reply, httpClient(site.url, SMALL)];
        let otherCalls = 0;
        standIn.reply = (call) => {
          if (call.prompt.includes(`|${OTHER}|`)) otherCalls++;
          return usual(call);
        };
        await submit(site);
        await sleep(3 * CALL_MS);

        const waits: number[] = [];
        for (let i = 0; i < 7; i++) {
          const [before, startedAt] = [otherCalls, performance.now()];
          const { body } = await other.post('/v1/jobs', { ...jobOf('small', OTHER), max_turns: 1 });
          while (otherCalls === before) await sleep(5);
          waits.push((performance.now() - startedAt) / CALL_MS);
          await other.get(`/v1/jobs/${body.id}?wait=60`);
        }
        assert.equal((await other.post('/v1/batches', { jobs: Array(1000).fill(jobOf('small', OTHER)) })).status, 202);
        // The jobs that have a slot keep it to their end.
        await sleep(8 * CALL_MS);
        otherCalls = 0;
        standIn.reset();
        await sleep(SAMPLE_MS);
        report(`Share of ${scarce}, beside ${crowd}`, (100 * otherCalls) / standIn.callCount, '%');
        report("  a single job's wait for its first call, median", median(waits), 'calls');
        report('  and at most', Math.max(...waits), 'calls');
      });
    }
  }
  await withSite({ slots: SLOTS, delayMs: CALL_MS }, async ({ submit, standIn }) => {
    await submit('small', 1000);
    await standIn.waitForCalls(2 * SLOTS);
    standIn.reset();
    await sleep(SAMPLE_MS);
    report('Share of the slots that a lone batch fills', (100 * standIn.callCount * CALL_MS) / SAMPLE_MS / SLOTS, '%');
  });
}
