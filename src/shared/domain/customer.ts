import { z } from 'zod';
import { amountSchema, spentSchema, timeSchema } from './job.js';
import { usdSchema } from './job-request.js';

/** Half a character cannot be put into an address, so it becomes U+FFFD here as it would there. */
export const customerIdSchema = z
  .string({ error: 'must be a text of 1 to 200 characters.' })
  .min(1)
  .max(200)
  .overwrite((text) => text.toWellFormed());

export const customerBudgetSchema = z.strictObject({
  usd: usdSchema,
  per: z.enum(['day', 'month']).optional().describe('Without it, the budget is for all time.'),
});
export type CustomerBudget = z.infer<typeof customerBudgetSchema>;

export const customerSchema = z.object({
  id: z.string(),
  key: z.string().nullable().describe('The name of the key that it belongs to.'),
  budget: customerBudgetSchema.nullable().describe('Its own, or else the configured customer_budget.'),
  has_own_budget: z.boolean(),
  spent: spentSchema.describe("In the budget's current period; where there is none, in all."),
  held: amountSchema,
  period_ends_at: timeSchema.nullable(),
});
export type Customer = z.infer<typeof customerSchema>;
