import type { JobSpec } from '../../shared/domain/job-request.js';
import { stringifyJson } from '../../shared/domain/json.js';
import { textOf } from '../../shared/domain/messages.js';
import { ENDED_STATUSES, JOB_STATUSES } from '../../shared/domain/status.js';
import { type BatchRecord, budgetOf, type JobRecord, spentOf, usageOf } from '../../shared/store/records.js';
import type { Backend } from '../../shared/work/backend.js';
import { readWholeJobs } from '../../shared/work/read-jobs.js';

/** What Bull Board shows of an entry: `name` as its heading, and `data` under it. */
interface Card {
  name: string;
  data: object;
}

const HEADING_CHARACTERS = 60;
const DATA_CHARACTERS = 300;
const DOLLARS = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD', maximumFractionDigits: 6 });

/** By job id. A deleted job has none. */
export async function readJobCards(backend: Backend, ids: string[]): Promise<Map<string, Card>> {
  const jobs = await readWholeJobs(backend, ids);
  return new Map(jobs.map(({ record, spec, output }) => [record.id, jobCard(record, spec, output)]));
}

function jobCard(job: JobRecord, spec: JobSpec, output: unknown): Card {
  const { turns, total_tokens, cost_usd } = usageOf(job);
  const question = spec.messages.find(({ role }) => role === 'user');
  const prompt = (question && textOf(question)) ?? '';
  const heading = [
    job.stop_reason ?? job.status,
    counted(turns, 'turn'),
    counted(total_tokens, 'token'),
    dollars(cost_usd),
    startOf(spec.model, HEADING_CHARACTERS),
    startOf(prompt, HEADING_CHARACTERS),
  ];
  const answer = typeof output === 'string' ? output : stringifyJson(output);
  return {
    name: heading.join(' · '),
    data: {
      prompt: startOf(prompt, DATA_CHARACTERS),
      output: output === null ? undefined : startOf(answer, DATA_CHARACTERS),
      detail: job.detail,
      id: job.id,
      custom_id: spec.custom_id ?? undefined,
      batch_id: job.batch,
      key: job.owner,
    },
  };
}

export function batchCard(batch: BatchRecord): Card & { progress: number } {
  const ended = ENDED_STATUSES.reduce((sum, status) => sum + (batch[status] ?? 0), 0);
  const budgetUsd = budgetOf(batch)?.usd;
  const spent = dollars(spentOf(batch).usd);
  const heading = [
    batch.status,
    `${ended.toLocaleString('en-US')} of ${counted(batch.total, 'job')} ended`,
    budgetUsd === undefined ? spent : `${spent} of ${dollars(budgetUsd)}`,
  ];
  return {
    name: heading.join(' · '),
    data: {
      detail: batch.detail,
      ...Object.fromEntries(JOB_STATUSES.map((status) => [status, batch[status] || undefined])),
      id: batch.id,
      key: batch.owner,
    },
    progress: Math.floor((100 * ended) / batch.total),
  };
}

function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

function dollars(usd: number | null): string {
  return usd === null ? 'cost unknown' : DOLLARS.format(usd);
}

function startOf(text: string, characters: number): string {
  return text.length > characters ? `${text.slice(0, characters).toWellFormed()}…` : text;
}
