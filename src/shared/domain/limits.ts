import { z } from 'zod';
import { invalid } from './refusal.js';

/** In order of priority: when several trip together, the first names the stop reason. */
export const LIMIT_KEYS = ['turns', 'total_tokens', 'output_tokens', 'tool_calls', 'seconds', 'repeats'] as const;
export type LimitKey = (typeof LIMIT_KEYS)[number];

export const positiveIntegerSchema = z
  .int({ error: (issue) => `must be a positive integer, not ${JSON.stringify(issue.input)?.slice(0, 40)}.` })
  .positive();

const limitSchema = positiveIntegerSchema.optional();

export const limitsSchema = z.strictObject({
  turns: limitSchema,
  total_tokens: limitSchema,
  output_tokens: limitSchema,
  tool_calls: limitSchema,
  seconds: limitSchema,
  repeats: limitSchema,
});
export type Limits = z.infer<typeof limitsSchema>;
export type Used = Record<LimitKey, number>;

export function trippedLimit(limits: Limits, used: Used): LimitKey | undefined {
  return LIMIT_KEYS.find((key) => used[key] >= (limits[key] ?? Number.POSITIVE_INFINITY));
}

export function describeUse(key: LimitKey, limits: Limits, used: Used): string {
  return `Used ${Math.floor(used[key])} of ${limits[key]} ${key.replace('_', ' ')}.`;
}

/** Ceilings fill the keys that were left out, and refuse larger values. */
export function underCeilings(limits: Limits, ceilings: Limits): Limits {
  for (const key of LIMIT_KEYS) {
    const asked = limits[key];
    const ceiling = ceilings[key];
    if (asked !== undefined && ceiling !== undefined && asked > ceiling) {
      throw invalid(
        `limits.${key}`,
        `Asked for ${asked} ${key}; this server allows at most ${ceiling} (ceilings.${key}).`,
      );
    }
  }
  return { ...ceilings, ...limits };
}
