import { z } from 'zod';
import type { Config } from '../../shared/config/config.js';

export const BASE_PATH = '/openai/v1';

export function unixTime(ms: number): number {
  return Math.floor(ms / 1000);
}

export function retentionMs({ retention_days }: Config): number {
  return Math.ceil(retention_days * 86_400_000);
}

/** OpenAI's own reference describes these objects, so /openapi.json only names them. */
export function openAiObject(name: string): z.ZodType {
  return z.looseObject({ object: z.literal(name) }).describe("As in OpenAI's API.");
}

export function limitSchema(usual: number, most: number): z.ZodType<number> {
  return z.coerce
    .number({ error: `must be a whole number from 1 to ${most}.` })
    .int()
    .min(1)
    .max(most)
    .default(usual);
}

export function listOf(data: { id: string }[], hasMore: boolean): object {
  return { object: 'list', data, first_id: data[0]?.id ?? null, last_id: data.at(-1)?.id ?? null, has_more: hasMore };
}

/** Merges two lists that each come newest first. */
export async function* newestFirst<A extends { id: string }, B extends { id: string }>(
  some: AsyncIterable<A>,
  others: AsyncIterator<B>,
): AsyncGenerator<A | B> {
  let other = await others.next();
  for await (const item of some) {
    for (; !other.done && other.value.id > item.id; other = await others.next()) yield other.value;
    yield item;
  }
  for (; !other.done; other = await others.next()) yield other.value;
}
