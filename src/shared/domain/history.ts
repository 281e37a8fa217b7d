// The history of spend, as users see it.
import { z } from 'zod';
import { timeSchema } from './job.js';

export const USAGE_GROUPS = ['day', 'key', 'customer', 'batch_id', 'model', 'service_tier', 'tool'] as const;
export type UsageGroup = (typeof USAGE_GROUPS)[number];

export const MAX_USAGE_LINES = 100_000;

const usageSumsSchema = z.object({
  calls: z.int().describe('Model calls whose usage the provider reported, and tool calls with a fee.'),
  input_tokens: z.int(),
  cached_input_tokens: z.int(),
  output_tokens: z.int(),
  cost_usd: z.number().describe('What those calls cost.'),
  unconfirmed_usd: z.number().describe('Charged on top, for calls that brought no usage, less what was written off.'),
  written_off_usd: z.number(),
  unconfirmed_calls: z.int(),
  unpriced_calls: z.int().describe('Those of the calls that add nothing to cost_usd, as their price is not known.'),
});
export const USAGE_SUMS = usageSumsSchema.keyof().options;

const groupSchema = z
  .string()
  .nullable()
  .optional()
  .describe('There if it is in group_by; null where it does not apply.');
export const usageLineSchema = usageSumsSchema.extend(
  Object.fromEntries(USAGE_GROUPS.map((name) => [name, groupSchema])) as Record<UsageGroup, typeof groupSchema>,
);
export type UsageLine = z.infer<typeof usageLineSchema>;

export const listedCallSchema = z.object({
  job_id: z.string().describe('The job, or the sub-agent, that made it.'),
  created_at: timeSchema,
  model: z.string().nullable(),
  tool: z.string().nullable(),
  service_tier: z.string().nullable(),
  request_id: z.string().nullable().describe("The provider's name for it."),
  input_tokens: z.int(),
  cached_input_tokens: z.int(),
  output_tokens: z.int(),
  cost_usd: z.number().nullable().describe('For a call that is not confirmed, the hold that was charged.'),
  confirmed: z.boolean(),
});
export type ListedCall = z.infer<typeof listedCallSchema>;
