import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { httpClient } from '../support/http.js';
import { type Pool, startPool, takesTurns } from '../support/pool.js';
import { freePort, type Process, startProcess, tempFolder } from '../support/processes.js';
import { scrape } from '../support/scrape.js';
import type { RunningRole } from '../support/stipend.js';
import { until } from '../support/until.js';

const METRICS_KEY = 'key-for-prometheus';
const { panels } = JSON.parse(readFileSync('deploy/grafana/dashboards/stipend.json', 'utf8'));

let pool: Pool;
let secondApi: RunningRole;
let prometheus: Process;
let prometheusUrl: string;

beforeAll(async () => {
  pool = await startPool({
    workers: 1,
    env: { STIPEND_API_KEY: 'admin-key', STIPEND_METRICS_KEY: METRICS_KEY },
    config: { ...parse(readFileSync('deploy/stipend/stipend.yaml', 'utf8')), defaults: { tools: ['demo_lookup'] } },
    standIn: { reply: takesTurns(3) },
  });
  secondApi = await pool.add('api');
  await startPrometheus({ 'stipend-api': [pool.api, secondApi], 'stipend-worker': pool.workers });

  // A rate needs a scrape on each side of some work, and a histogram's series begin with the first of it.
  for (const _round of [1, 2]) {
    await scrapesOfEveryTarget(4);
    const jobs = [{ prompt: 'Finish.' }, { prompt: 'Stop.', limits: { total_tokens: 1000 } }];
    await pool.get(`/v1/batches/${(await pool.post('/v1/batches', { jobs })).body.id}?wait=30`);
  }
  await scrapesOfEveryTarget(4);
});
afterAll(() => Promise.all([prometheus?.stop('SIGKILL'), pool?.stop()]));

/** On the shipped configuration, with loopback addresses in place of DNS names, and in a hurry. */
async function startPrometheus(targets: Record<string, RunningRole[]>) {
  const folder = tempFolder();
  const config = parse(readFileSync('deploy/prometheus/prometheus.yml', 'utf8'));
  config.global = { scrape_interval: '500ms', evaluation_interval: '500ms' };
  config.rule_files = config.rule_files.map((name) => resolve('deploy/prometheus', name));
  for (const job of config.scrape_configs) {
    job.dns_sd_configs = undefined;
    job.static_configs = [{ targets: targets[job.job_name]?.map(({ port }) => `127.0.0.1:${port}`) }];
    job.authorization.credentials_file = join(folder, 'key');
  }
  writeFileSync(join(folder, 'key'), METRICS_KEY);
  writeFileSync(join(folder, 'prometheus.yml'), stringify(config));
  const address = `127.0.0.1:${await freePort()}`;
  prometheusUrl = `http://${address}`;
  const flags = ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`];
  prometheus = startProcess('prometheus', flags, { cwd: folder });
  await prometheus.waitForOutput(/Server is ready/);
}

/** Values by their labels. */
async function query(expr: string, time = Date.now() / 1000): Promise<Record<string, number>> {
  const params = new URLSearchParams({ query: expr.replaceAll('$__rate_interval', '5m'), time: String(time) });
  const { body } = await httpClient(prometheusUrl).get(`/api/v1/query?${params}`);
  expect(body.error).toBeUndefined();
  return Object.fromEntries(body.data.result.map(({ metric, value }) => [JSON.stringify(metric), Number(value[1])]));
}

/** Waits for this many more good scrapes of both API processes and the worker. */
async function scrapesOfEveryTarget(count: number) {
  const counts = () => query('sum_over_time(up[5m])');
  const before = await counts();
  await until(async () => {
    const enough = Object.entries(await counts()).filter(([target, now]) => now >= (before[target] ?? 0) + count);
    return enough.length === 3;
  });
}

/** The latest moment at which every target's last scrape was good: a slow one leaves a gap. */
async function goodMoment(): Promise<number> {
  return until(async () => {
    const time = Date.now() / 1000 - 1;
    return (await query('sum(up)', time))['{}'] === 3 && time;
  });
}

test('every query of the dashboard returns data, and the same from one API process as from two', async () => {
  const time = await goodMoment();
  const firstApiOnly = `instance!="127.0.0.1:${secondApi.port}",`;
  for (const { title, targets } of panels) {
    for (const { expr } of targets) {
      const fromTwo = await query(expr, time);
      const narrowed = expr.replace(/(stipend_\w+)(?:\{(.*?)\})?/g, `$1{${firstApiOnly}$2}`);
      const fromOne = await query(narrowed, time);
      expect(Object.values(fromTwo).some(Number.isFinite), title).toBe(true);
      expect(Object.keys(fromOne).sort(), title).toEqual(Object.keys(fromTwo).sort());
      // The two are scraped at different moments, so their rates are extrapolated a little differently.
      const slack = expr.includes('rate(') ? 0.5 : 0;
      for (const [labels, value] of Object.entries(fromOne)) {
        expect(Math.abs(Number(fromTwo[labels]) - value), title).toBeLessThanOrEqual(value * slack);
      }
    }
  }
  const cost = panels.find(({ title }) => title === 'Cost, all time').targets[0].expr;
  expect(await query(cost, time)).toEqual({ '{}': pool.standIn.billUsd });
});

test('the rules read series that exist', async () => {
  const recorded = ['jobs_finished', 'limit_stops', 'hold_overruns'];
  const values = await Promise.all(recorded.map((name) => query(`max_over_time(stipend:${name}:sum[5m])`)));
  expect(values.map((value) => value['{}'])).toEqual([4, 2, 0]);

  const { series } = await scrape(pool);
  for (const [, name] of readFileSync('deploy/prometheus/rules.yml', 'utf8').matchAll(/stipend_(\w+)/g)) {
    expect(series.map((one) => one.split('{')[0])).toContain(name);
  }
});

test("promtool accepts the API's series and a worker's", async () => {
  for (const { url } of [pool.api, ...pool.workers]) {
    const { text } = await scrape(httpClient(url, METRICS_KEY));
    const { status, stderr } = spawnSync('promtool', ['check', 'metrics'], { input: text, encoding: 'utf8' });
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  }
});
