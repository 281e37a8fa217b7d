import type { Config } from '../config/config.js';
import { toNanos, toUsd } from '../domain/money.js';
import type { PeriodSpend, Pool } from '../domain/pool.js';
import { OPEN_STATUSES } from '../domain/status.js';
import { readOpenBatches } from './batches.js';
import { keys } from './keys.js';
import { amountOf, type PeriodRecord, type TallyRecord, timeOf } from './records.js';
import type { Store } from './store.js';

/** A worker that has been silent for this long is not counted. */
export const WORKER_SILENCE_MS = 10_000;

export async function readPool(store: Store, config: Config): Promise<Pool> {
  const names = config.keys.filter((key) => key.role !== 'metrics').map((key) => key.name);
  const [[pool, ...keyRecords], tally = {}, batches, workers] = await Promise.all([
    store.records<PeriodRecord>(['pool', ...names.map((name) => `key:${name}`)]),
    store.record<TallyRecord>('tally'),
    readOpenBatches(store),
    store.redis.zcount(keys.workers, Date.now() - WORKER_SILENCE_MS, '+inf'),
  ]);
  const singles = pool?.halt ? { ...tally, queued: 0, paused: (tally.paused ?? 0) + (tally.queued ?? 0) } : tally;
  const counts = OPEN_STATUSES.map((status) => [
    status,
    [singles, ...batches].reduce((sum, part) => sum + (part[status] ?? 0), 0),
  ]);
  return {
    status: pool?.halt ? 'paused' : 'running',
    workers,
    counts: Object.fromEntries(counts),
    ...periodSpend(pool),
    keys: names.map((name, i) => ({ name, ...periodSpend(keyRecords[i]) })),
  };
}

function periodSpend(record: PeriodRecord = { id: '' }): PeriodSpend {
  // The scripts turn a period when they next touch it.
  const current = (record.period_end ?? 0) > Date.now() ? record : { id: record.id };
  return {
    budget: record.budget_usd !== undefined && record.per ? { usd: toUsd(record.budget_usd), per: record.per } : null,
    spent: amountOf(current, 'spent'),
    held: amountOf(current, 'held'),
    period_ends_at: timeOf('period_end' in current ? current.period_end : undefined),
  };
}

/**
 * Stores the configured budgets now, and again if Redis comes back empty. Only an API lifts a budget, so that a
 * worker that was started without the configuration cannot.
 */
export async function keepPeriodBudgets(
  store: Store,
  config: Config,
  role: 'api' | 'worker',
  onError: (error: unknown) => void,
): Promise<void> {
  const budgets = [
    { id: 'pool', budget: config.budget },
    ...config.keys.map(({ name, budget }) => ({ id: `key:${name}`, budget })),
  ]
    .filter(({ budget }) => budget || role === 'api')
    .map(({ id, budget }) => ({ id, usd: budget && toNanos(budget.usd), per: budget?.per }));
  await store.run('set-period-budgets', { budgets });
  store.redis.on('ready', () => store.run('set-period-budgets', { budgets, only_missing: true }).catch(onError));
}
