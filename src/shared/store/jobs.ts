import type { Job } from '../domain/job.js';
import type { JobSpec } from '../domain/job-request.js';
import { parseJson } from '../domain/json.js';
import type { ToolCall } from '../domain/messages.js';
import { keys } from './keys.js';
import { readOutput } from './logs.js';
import { portions } from './portions.js';
import { amountOf, type BatchRecord, budgetOf, type JobRecord, type PeriodRecord, timeOf, usageOf } from './records.js';
import { readSpecs } from './specs.js';
import type { Store } from './store.js';

/** The records of those jobs that exist, with their status as users see it. */
export async function readJobRecords(store: Store, ids: readonly string[]): Promise<JobRecord[]> {
  const jobs = (await store.records<JobRecord>(ids)).filter((job) => job !== undefined);
  const aboveIds = ['pool', ...new Set(jobs.flatMap((job) => job.batch ?? []))];
  const [pool, ...batchList] = await store.records<PeriodRecord & BatchRecord>(aboveIds);
  const batches = new Map(batchList.map((batch) => [batch?.id, batch]));
  return jobs.flatMap((job) => {
    const batch = job.batch ? batches.get(job.batch) : undefined;
    if (job.batch && !batch?.status) return [];
    // A pause is one flag, and is not written to each job that it holds up.
    const pause = pool?.halt ?? (batch?.status === 'paused' ? batch.detail : undefined);
    return pause && job.status === 'queued' ? { ...job, status: 'paused', detail: pause } : job;
  });
}

export async function readJob(store: Store, id: string): Promise<Job | undefined> {
  return (await describeJobs(store, await readJobRecords(store, [id])))[0];
}

export async function describeJobs(store: Store, records: readonly JobRecord[]): Promise<Job[]> {
  const [specs, outputs, pending] = await Promise.all([
    readSpecs(store, records),
    Promise.all(records.map((job) => readOutput(store, job))),
    Promise.all(records.map((job) => (job.status === 'waiting' ? pendingCalls(store, job) : []))),
  ]);
  return records.flatMap((job, i) => {
    const spec = specs[i];
    return spec ? describeJob(job, spec, outputs[i], pending[i] ?? []) : [];
  });
}

/** `describeJobs` for more jobs than memory might hold at once. */
export async function* eachJob(store: Store, records: readonly JobRecord[]): AsyncGenerator<Job> {
  for (const portion of await portions(store, records, (job) => keys.spec(job.id)))
    yield* await describeJobs(store, portion);
}

/** A job, and under it every sub-agent that is still at work. */
export async function readFamily(store: Store, job: JobRecord): Promise<JobRecord[]> {
  const children = await store.records<JobRecord>(Object.keys(job.children ?? {}).sort());
  const families = await Promise.all(children.map((child) => (child ? readFamily(store, child) : [])));
  return [job, ...families.flat()];
}

async function pendingCalls(store: Store, job: JobRecord): Promise<ToolCall[]> {
  return (await readFamily(store, job)).flatMap((member) => parseJson(member.pending ?? '[]'));
}

function describeJob(job: JobRecord, spec: JobSpec, output: unknown, pending: ToolCall[]): Job {
  return {
    id: job.id,
    custom_id: spec.custom_id,
    batch_id: job.batch ?? null,
    parent_id: job.parent ?? null,
    key: job.owner ?? null,
    model: spec.model,
    status: job.status,
    stop_reason: job.stop_reason ?? null,
    detail: job.detail ?? null,
    output,
    input: spec.input,
    limits: spec.limits,
    budget: budgetOf(job),
    spent: amountOf(job, 'spent'),
    usage: usageOf(job),
    pending_tool_calls: pending,
    error: job.error_code ? { code: job.error_code, message: job.detail ?? '' } : null,
    metadata: spec.metadata,
    webhook_url: spec.webhook_url,
    created_at: timeOf(job.created_at),
    started_at: timeOf(job.started_at),
    finished_at: timeOf(job.finished_at),
  };
}
