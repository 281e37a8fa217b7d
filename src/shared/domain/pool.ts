import { z } from 'zod';
import { amountSchema, timeSchema } from './job.js';
import { usdSchema } from './job-request.js';
import { OPEN_STATUSES } from './status.js';

export const periodBudgetSchema = z.strictObject({ usd: usdSchema, per: z.enum(['day', 'month']) });
export type PeriodBudget = z.infer<typeof periodBudgetSchema>;

const periodSpendSchema = z.object({
  budget: periodBudgetSchema.nullable(),
  spent: amountSchema.describe("In the budget's current period; without a budget, in this month."),
  held: amountSchema,
  period_ends_at: timeSchema.nullable(),
});
export type PeriodSpend = z.infer<typeof periodSpendSchema>;

export const poolSchema = periodSpendSchema.extend({
  status: z.enum(['running', 'paused']),
  workers: z.int(),
  counts: z.record(z.enum(OPEN_STATUSES), z.int()),
  keys: z.array(periodSpendSchema.extend({ name: z.string() })),
});
export type Pool = z.infer<typeof poolSchema>;
