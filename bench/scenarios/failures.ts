// What failures add to the spend that is booked, beyond what the provider billed.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../test/support/until.js';
import { report } from '../support/measure.js';
import { ANSWER, jobOf, type Kind, replyTo, type Site, withSite } from '../support/workloads.js';

const JOBS = 1000;
const CALLS = 5 * JOBS;
const BUDGET = { budget: { usd: 20, per: 'month' } };

interface Trial {
  site: Site;
  /** Submits the jobs, with any others ahead of them. Returns the paths that cancel them. */
  start(kind: Kind, ahead?: object[]): Promise<string[]>;
  /** Waits until nothing moves. */
  outputs(): Promise<unknown[]>;
}

function trialOn(site: Site, asBatch: boolean): Trial {
  let ids: string[] = [];
  return {
    site,
    async start(kind, ahead = []) {
      if (asBatch) ids = [await site.submit(kind, JOBS, {}, ahead)];
      else {
        const jobs = [...ahead, ...Array.from({ length: JOBS }, (_, n) => jobOf(kind, n))];
        // Held back, so that they meet the failure together as a batch's rows do.
        await site.post('/v1/pool/pause');
        for (const job of jobs) ids.push((await site.post('/v1/jobs', job)).body.id);
        await site.post('/v1/pool/continue');
      }
      return ids.map((id) => `/v1/${asBatch ? 'batches' : 'jobs'}/${id}/cancel`);
    },
    async outputs() {
      const isOver = async () => Object.values((await site.get('/v1/pool')).body.counts).every((count) => count === 0);
      while (!(await isOver())) await sleep(200);
      if (asBatch) return (await site.results(ids[0] as string)).map((job) => job.output);
      const outputs = [];
      for (const id of ids) outputs.push((await site.get(`/v1/jobs/${id}`)).body.output);
      return outputs;
    },
  };
}

async function allAnswer({ outputs }: Trial): Promise<void> {
  assert.equal((await outputs()).filter((output) => output === ANSWER).length, JOBS);
}

const FAILURES: Record<string, (trial: Trial) => Promise<void>> = {
  async 'Three kill -9s of the only worker'(trial) {
    const { site } = trial;
    await trial.start('small');
    let [worker] = site.workers;
    for (const share of [0.15, 0.4, 0.65]) {
      await site.standIn.waitForCalls(share * CALLS);
      await worker?.stop('SIGKILL');
      worker = await site.add('worker');
    }
    await allAnswer(trial);
  },

  async 'Cancel, with 200 calls in flight'({ site, start }) {
    const cancels = await start('small');
    await site.standIn.waitForCalls(1000);
    site.standIn.reply = (call) => ({ ...replyTo(call), delayMs: 8000 });
    await until(() => site.standIn.inFlight === 200);
    for (const path of cancels.reverse()) await site.post(path);
    while ((await site.get('/v1/pool')).body.held.usd > 0) await sleep(200);
  },

  async 'SIGTERM during calls of 35 s'(trial) {
    const { standIn, workers, add } = trial.site;
    const usual = standIn.reply;
    await trial.start('small');
    await standIn.waitForCalls(1000);
    standIn.reply = (call) => ({ ...replyTo(call), delayMs: 35_000 });
    await sleep(2000);
    standIn.reply = usual;
    await Promise.all([workers[0]?.stop('SIGTERM'), add('worker')]);
    await allAnswer(trial);
    assert.equal(standIn.callCount, CALLS);
  },

  async 'Five seconds of 502s'(trial) {
    const { standIn } = trial.site;
    const usual = standIn.reply;
    await trial.start('small');
    await standIn.waitForCalls(1000);
    standIn.reply = () => ({ status: 502 });
    await sleep(5000);
    standIn.reply = usual;
    await allAnswer(trial);
  },

  async 'A job whose tool kills the worker'(trial) {
    const { site } = trial;
    let [deaths, isOver] = [0, false];
    const revive = (worker: Site['api'] | undefined): unknown =>
      worker?.exited.then(async () => {
        if (isOver) return;
        deaths++;
        revive(await site.add('worker'));
      });
    revive(site.workers[0]);
    await trial.start('small', [jobOf('killer', 0)]);
    await allAnswer(trial).finally(() => (isOver = true));
    report('Workers that the job below killed', deaths);
  },
};

export async function failures(): Promise<void> {
  for (const [name, fail] of Object.entries(FAILURES)) {
    if (!name.includes(process.env.WORKLOAD ?? '')) continue;
    for (const asBatch of [true, false]) {
      await withSite({ config: BUDGET, delayMs: 300 }, async (site) => {
        await fail(trialOn(site, asBatch));
        const [spent, bill] = [await site.spentUsd(), site.standIn.billUsd];
        assert.ok(bill <= spent && spent <= BUDGET.budget.usd);
        report(
          `${name}, ${asBatch ? 'a batch' : 'single jobs'}: booked`,
          spent / bill,
          `times the bill of $${bill.toFixed(2)}`,
        );
      });
    }
  }
}

export async function toolOutage(): Promise<void> {
  for (const [status, idempotent] of [
    [0, false],
    [503, true],
    [500, true],
    [503, false],
    [500, false],
  ] as const) {
    let isDown = false;
    const tool = createServer((request, response) =>
      request.resume().on('end', () => response.writeHead(isDown ? status : 200).end(isDown ? 'Down.' : 'ok')),
    );
    await once(tool.listen(0, '127.0.0.1'), 'listening');
    const { port } = tool.address() as AddressInfo;
    const remote = {
      http: `http://127.0.0.1:${port}`,
      description: 'Reads.',
      parameters: { type: 'object' },
      idempotent,
    };
    await withSite({ config: BUDGET, tools: { remote }, delayMs: 300 }, async (site) => {
      const trial = trialOn(site, true);
      await trial.start('remote');
      await site.standIn.waitForCalls(1000);
      if (status) isDown = true;
      else tool.close().closeIdleConnections();
      await sleep(10_000);
      if (status) isDown = false;
      else tool.listen(port, '127.0.0.1');
      const outputs = await trial.outputs();
      assert.ok(!outputs.includes('A guess.'));
      const name = `${status || 'Refused connections'} for 10 s, from a tool that is ${idempotent ? '' : 'not '}idempotent`;
      report(`${name}: rows that failed`, outputs.filter((output) => output !== ANSWER).length);
    }).finally(() => tool.close());
  }
}
