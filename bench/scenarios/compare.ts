// The CPU of every process, against what one would write instead. WORKLOAD, CONTENDER and ROUNDS narrow it.
import assert from 'node:assert/strict';
import { type Contender, plainWorker, stipend } from '../support/contenders.js';
import { cpuSeconds, interleaved, median } from '../support/measure.js';
import { LONG_JOB, SHORT_JOB, type Shape } from '../support/rig.js';

const MOST_TO_WARM_UP = 3000;
const BASELINE = 'Baseline';
const PROCESSES = ['Worker', 'Redis', 'API', 'PostgreSQL'] as const;

interface Workload {
  jobs: number;
  rounds: number;
  shape: Shape & { turns: number };
}

const WORKLOADS: Record<string, Workload> = {
  'long jobs': { jobs: 100, rounds: 5, shape: LONG_JOB },
  'a night of short jobs': { jobs: 20_000, rounds: 3, shape: SHORT_JOB },
  // V8 drops its optimised code while a process rests, and in seconds of work compiling it again shows.
  'a burst of short jobs': { jobs: 3000, rounds: 9, shape: SHORT_JOB },
};

const CONTENDERS: Record<string, () => Promise<Contender>> = {
  'Stipend on SQLite': () => stipend('sqlite'),
  'Stipend on PostgreSQL': () => stipend('postgres'),
  [BASELINE]: () => plainWorker('baseline'),
  'A bare loop on undici': () => plainWorker('bare'),
  'Vercel AI SDK': () => plainWorker('ai-sdk'),
  'OpenAI Agents': () => plainWorker('openai-agents'),
};

/** Microseconds of CPU a turn, in each of PROCESSES. */
type Round = { us: number[]; turnsPerSecond: number };

export async function compare(): Promise<void> {
  const names = Object.keys(CONTENDERS).filter((name) => name === BASELINE || name.match(process.env.CONTENDER ?? ''));
  const contenders: Contender[] = [];
  try {
    for (const name of names) contenders.push(await (CONTENDERS[name] as () => Promise<Contender>)());
    for (const [title, workload] of Object.entries(WORKLOADS)) {
      if (!title.includes(process.env.WORKLOAD ?? '')) continue;
      for (const contender of contenders)
        await measure(contender, { ...workload, jobs: Math.min(workload.jobs, MOST_TO_WARM_UP) });
      const trials = contenders.map((contender) => () => measure(contender, workload));
      printTable(title, names, await interleaved(Number(process.env.ROUNDS ?? workload.rounds), trials));
    }
  } finally {
    await Promise.all(contenders.map((contender) => contender.stop()));
  }
}

async function measure({ pids, provider, work }: Contender, { jobs, shape }: Workload): Promise<Round> {
  const seconds = () => PROCESSES.map((name) => (pids[name] ? cpuSeconds(pids[name]) : 0));
  const [before, startedAt] = [seconds(), performance.now()];
  const check = await work(jobs, shape);
  const [tookMs, after] = [performance.now() - startedAt, seconds()];
  const { arrivals, billUsd } = await provider.tally();
  await check(billUsd);
  const turns = jobs * shape.turns;
  assert.equal(arrivals.job?.length, turns);
  return {
    us: after.map((end, i) => ((end - (before[i] as number)) / turns) * 1e6),
    turnsPerSecond: (turns / tookMs) * 1000,
  };
}

function printTable(title: string, names: string[], results: Round[][]): void {
  const totals = results.map((rounds) => median(rounds.map(({ us }) => us.reduce((sum, part) => sum + part))));
  const row = (cells: unknown[]) => console.log(`| ${cells.join(' | ')} |`);
  const columns = [`CPU a turn of ${title}, in µs`, 'All', ...PROCESSES, 'Turns a second'];
  row(columns);
  row(columns.map(() => '---'));
  for (const [i, rounds] of results.entries()) {
    const [total, baseline] = [totals[i], totals[names.indexOf(BASELINE)]] as [number, number];
    row([
      names[i],
      `${Math.round(total)} (${(total / baseline).toFixed(2)}×)`,
      ...PROCESSES.map((_, part) => Math.round(median(rounds.map(({ us }) => us[part] as number))) || ''),
      Math.round(median(rounds.map(({ turnsPerSecond }) => turnsPerSecond))),
    ]);
  }
  console.log();
}
