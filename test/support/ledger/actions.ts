import fc from 'fast-check';
import { hasEnded } from '../../../src/shared/domain/status.js';
import { keys } from '../../../src/shared/store/keys.js';
import type { Snapshot } from './snapshot.js';
import { DAY_MS, NO_DEADLINE, type Run, type World } from './world.js';

/** `pick` chooses the target and `n` the variant, so that an action makes sense in any state, and shrinks well. */
type Action = (
  world: World,
  seen: Snapshot,
  pick: <Item>(items: Item[]) => Item | undefined,
  n: number,
) => Promise<unknown>;

const OUTCOMES = ['reply', 'reply', 'reply', 'lost', 'refused'] as const;
const BUDGETS = [{}, { budget_usd: 1500 }, { budget_usd: 5000 }, { budget_tokens: 700 }, {}];

function onRun(act: (world: World, run: Run, n: number, inBatch: boolean) => Promise<unknown>): Action {
  return async (world, seen, pick, n) => {
    const run = pick(world.runs);
    if (run) await act(world, run, n, seen.byId.get(run.job)?.batch !== undefined);
  };
}

function afterLanding(act: Parameters<typeof onRun>[0]): Action {
  return onRun((world, run, n, inBatch) => {
    world.land(run, OUTCOMES[n % 5] ?? 'reply', (n % 11) / 10);
    return act(world, run, n, inBatch);
  });
}

export const ACTIONS = {
  submitJob(world, _seen, _pick, n) {
    const job = { id: world.newId('job'), label: 'm', owner: n % 2 ? 'k' : undefined, ...BUDGETS[n % 5] };
    return world.send('create-job', { job, deadline: NO_DEADLINE }, ['{}']);
  },
  async submitBatch(world, _seen, _pick, n) {
    const batch = world.newId('batch');
    const rows = Array.from({ length: 2 + (n % 4) }, (_, i) => ({ label: 'm', ...(i === 1 && BUDGETS[n % 5]) }));
    const budget = [{}, { budget_usd: 3000 }, { budget_usd: 9000 }, { budget_tokens: 2000 }, { budget_usd: 90_000 }][
      n % 5
    ];
    const settings = {
      ...budget,
      guessed_turns: 1,
      first: n % 7 ? undefined : 1,
      never_pause: n % 11 === 1 || undefined,
    };
    await world.send(
      'stage-rows',
      { batch, owner: n % 3 ? undefined : 'k', after: 0, rows },
      rows.map(() => '{}'),
    );
    await world.send('commit-batch', { batch, settings, deadline: NO_DEADLINE }, ['{}', '{}']);
  },
  dispatch: (world, _seen, _pick, n) => world.dispatch({ dies: n % 9 === 1 }),
  async claim(world, _seen, pick) {
    await world.dispatch();
    const entry = pick(world.entries.filter(({ attempt }) => attempt === 0));
    if (entry) await world.claim(entry);
  },
  async takeOver(world, _seen, pick) {
    const entry = pick(world.entries.slice(-6));
    if (entry) await world.claim(entry);
  },
  callModel: afterLanding((world, run, n) =>
    world.hold(run, { isModel: true, input: 50 + (n % 400), limited: n % 4 === 0 }),
  ),
  callTool: onRun((world, run, n) => world.hold(run, { isModel: false, input: n % 600, limited: n % 2 === 0 })),
  save: afterLanding((world, run, n) => {
    const outcome = { tool: 't', cause: n % 4 ? 'down' : undefined, detail: 'Down.', will_retry: true };
    return world.step(run, 'save', { counts: {}, tool_outcomes: Array(n % 25).fill(outcome) });
  }),
  finish: afterLanding((world, run, n) =>
    n % 3 ? world.finish(run, 'completed', 'end_turn') : world.finish(run, 'failed', 'error'),
  ),
  backOff: afterLanding((world, run, n) => {
    const fault = ['rate_limit', 'timeout', 'unreachable'][n % 3];
    return world.step(run, 'back-off', {
      provider: 'provider:p',
      fault,
      jitter: 0.5,
      outage_ms: 60_000,
      cause: 'Failed.',
    });
  }),
  delegate: onRun((world, run, n) =>
    world.step(run, 'delegate', {
      child: {
        id: world.newId('job'),
        label: 'sub',
        seats: n % 2 ? { id: 'sub-agents:s', count: 1 } : undefined,
        ...BUDGETS[n % 5],
      },
      spec: '{}',
    }),
  ),
  park: afterLanding((world, run, n, inBatch) => {
    const awaits = ['answered', 'answered', 'answered', 'next_worker', 'tool_retry', 'mended'][n % (inBatch ? 6 : 5)];
    return world.step(run, 'park', { awaits, detail: 'Parked.', pending: n % 5 < 2 ? '[{}]' : undefined });
  }),
  async answer(world, seen, pick) {
    const job = pick(seen.jobs.filter(({ status }) => !hasEnded(status)));
    if (job) await answer(world, job.id);
  },
  /** The worker dies. Its calls are billed in full, and it never settles them. */
  crash: onRun(async (world, run) => {
    world.land(run, 'lost', 1);
    world.runs = world.runs.filter((other) => other !== run);
  }),
  async cancel(world, seen, pick) {
    const work = pick([...seen.jobs, ...seen.batches]);
    if (work) await world.send('cancel', { id: work.id, reopened_by: work.reopened_by, detail: 'Cancelled.' });
  },
  async sweep(world) {
    for (const batch of (await world.redis.smembers(keys.cancelling)).sort())
      await world.send('cancel-rows', { batch });
  },
  halt: (world, seen, pick) => world.send('halt', { id: pick(seen.batches)?.id ?? 'pool', detail: 'Paused.' }),
  haltOrResumePool: (world, _seen, _pick, n) =>
    world.send(n % 3 ? 'resume' : 'halt', { id: 'pool', detail: 'Paused.', deadline: NO_DEADLINE }),
  async topUp(world, seen, pick, n) {
    const batch = pick(seen.batches);
    if (batch)
      await world.send('resume', { id: batch.id, budget: n % 3 ? { usd: 10 * n } : undefined, deadline: NO_DEADLINE });
  },
  async reopen(world, seen, pick, n) {
    const job = pick(seen.jobs.filter(({ parent, status }) => !parent && hasEnded(status)));
    if (!job) return;
    const jobs = [{ id: job.id, wake: job.wake, label: 'm', budget: n % 2 ? { usd: 10 * n } : undefined }];
    await world.send('reopen-jobs', { jobs, request: world.newId('request'), deadline: NO_DEADLINE }, ['{}', '{}']);
  },
  async wait(world, _seen, _pick, n) {
    world.now += n % 8 === 1 ? DAY_MS : 10 * n;
  },
} satisfies Record<string, Action>;

export async function answer(world: World, job: string) {
  await world.send('deliver', { job, log_length: await world.redis.llen(keys.log(job)), counts: {} }, ['{}']);
}

const WEIGHTS: Record<keyof typeof ACTIONS | 'repeat' | 'deliverLate', number> = {
  submitJob: 3,
  submitBatch: 1,
  dispatch: 2,
  claim: 16,
  takeOver: 3,
  callModel: 20,
  callTool: 5,
  save: 2,
  finish: 3,
  backOff: 1,
  delegate: 4,
  park: 5,
  answer: 2,
  crash: 1,
  cancel: 1,
  sweep: 1,
  halt: 1,
  haltOrResumePool: 1,
  topUp: 3,
  reopen: 2,
  wait: 3,
  repeat: 4,
  deliverLate: 4,
};

export const actionArbitrary = fc.tuple(
  fc.oneof(
    ...Object.entries(WEIGHTS).map(([name, weight]) => ({
      weight,
      arbitrary: fc.constant(name as keyof typeof WEIGHTS),
    })),
  ),
  fc.nat(999),
  fc.nat(999),
);
