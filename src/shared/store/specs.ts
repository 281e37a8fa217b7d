import { isDeepStrictEqual } from 'node:util';
import type { JobFields, JobSpec } from '../domain/job-request.js';
import { parseJson, stringifyJson } from '../domain/json.js';
import type { JsonObject } from '../domain/messages.js';
import { keys } from './keys.js';
import type { JobRecord } from './records.js';
import type { Store } from './store.js';

// Rows mostly share their instructions, tools and schema, so a batch stores those once and a row only what differs.

/** The first row stands for the others, except where it departs from the fields that the batch gives to all. */
export function sharedSpec(first: JobSpec, forAll: JobFields): Partial<JobSpec> {
  const { messages: _messages, input: _input, custom_id: _id, ...shared } = first;
  const given = Object.entries(forAll).filter(([field]) => field in shared);
  return { ...shared, ...Object.fromEntries(given) };
}

export function packSpec(spec: JobSpec, shared: Partial<JobSpec> = {}): string {
  const own: JsonObject = {};
  for (const field of Object.keys(spec) as (keyof JobSpec)[]) {
    if (spec[field] !== shared[field] && !isDeepStrictEqual(spec[field], shared[field])) own[field] = spec[field];
  }
  return stringifyJson(own);
}

export function unpackSpec(own: string, shared: Partial<JobSpec>): JobSpec {
  return { ...shared, ...parseJson<JobSpec>(own) };
}

export async function readSharedSpec(store: Store, batchId: string): Promise<Partial<JobSpec>> {
  return parseJson((await store.redis.get(keys.spec(batchId))) ?? '{}');
}

/** Undefined for a job that has been removed since its record was read. */
export async function readSpecs(store: Store, jobs: readonly JobRecord[]): Promise<(JobSpec | undefined)[]> {
  const shared = new Map<string, Promise<Partial<JobSpec>>>();
  return Promise.all(
    jobs.map(async ({ id, batch, row }) => {
      if (row && batch && !shared.has(batch)) shared.set(batch, readSharedSpec(store, batch));
      const [own, base] = await Promise.all([
        store.redis.get(keys.spec(id)),
        row && batch ? shared.get(batch) : undefined,
      ]);
      return own === null ? undefined : unpackSpec(own, base ?? {});
    }),
  );
}
