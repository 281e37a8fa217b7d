import type { Batch } from '../../shared/domain/batch.js';
import { refused } from './failure.js';
import type { Flags } from './flags.js';
import { count, dollars } from './format.js';

export const MAX_UNBUDGETED_ROWS = 100;

/** Whether running so many more of a batch's rows takes a decision about money. */
export function wantsBudget({ budget, spent, usage }: Batch, rows: number): boolean {
  const isFree = spent.usd === 0 && usage.turns > 0;
  // A model with no known price cannot be given a budget in dollars.
  return !budget && rows > MAX_UNBUDGETED_ROWS && !isFree && spent.usd !== null;
}

export function requireBudget(batch: Batch, rows: number, flags: Flags): void {
  if (flags.budget !== undefined || !wantsBudget(batch, rows)) return;
  const forecast = batch.forecast_usd ? ` (the forecast for the whole batch is ${dollars(batch.forecast_usd)})` : '';
  throw refused(
    `This would run ${count(rows)} priced rows with no budget${forecast}: add --budget USD, or --no-budget.`,
  );
}

/** A round total with room above the forecast, and above what there is now. */
export function suggestedBudget({ forecast_usd, budget, spent }: Batch): string {
  const usd = Math.max((forecast_usd ?? 0) * 1.2, (budget?.usd ?? 0) * 1.5, (spent.usd ?? 0) * 1.5, 0.1);
  const step = 10 ** (Math.floor(Math.log10(usd)) - 1);
  return String(Math.min(1e6, Number((Math.ceil(usd / step) * step).toPrecision(2))));
}
