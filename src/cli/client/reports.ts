import { basename } from 'node:path';
import type { Batch, DryRun } from '../../shared/domain/batch.js';
import type { Job, Usage } from '../../shared/domain/job.js';
import { stringifyJson } from '../../shared/domain/json.js';
import { fallbackThatAnswered } from '../../shared/domain/model-choice.js';
import type { PeriodSpend, Pool } from '../../shared/domain/pool.js';
import type { StopReason } from '../../shared/domain/status.js';
import type { Api } from './api.js';
import type { Flags } from './flags.js';
import { budgetText, count, dollars, excerpt, field, limitsText, plural, spendText, tally } from './format.js';
import { type Examples, nextSteps } from './next-steps.js';
import { endedRows } from './progress.js';
import { inputOf } from './results-file.js';

export function planReport(file: string, plan: DryRun, { budget, first, reuse }: Flags): string[] {
  const { model, limits, job_budget } = plan.first_row;
  const budgets = [budget && `${dollars(budget)} for the batch`, job_budget && `${budgetText(job_budget)} a row`];
  const worst = plan.worst_case_usd;
  return [
    `${file}: ${plural(plan.total, 'row')}${first && first < plan.total ? `, the first ${count(first)} now` : ''}`,
    ...field('Model', model === 'demo:agent' ? `${model} (simulated: its price is made up)` : model),
    ...field('Limits', limitsText(limits)),
    ...field('Budget', budgets.filter(Boolean).join(', ') || 'none'),
    ...field('Reused', reuse ? `${plural(plan.reused_rows, 'row')} of ${reuse}, for nothing` : null),
    ...field('Worst case', worst === null ? 'no known bound' : `${dollars(worst)} for all rows`),
  ];
}

/** `saved` is the file that has the results, and `out` the --out that later commands should repeat. */
export async function batchReport(api: Api, batch: Batch, files: { saved?: string; out?: string }): Promise<string[]> {
  const { queued, running, waiting, paused } = batch.counts;
  const { unconfirmed_calls: unconfirmed } = batch.usage;
  const examples = await examplesOf(api, batch);
  const reasons = Object.entries(batch.stop_reasons).map(([reason, number]) => {
    const job = examples[reason as StopReason];
    const why = job?.error?.message ?? job?.detail;
    const note = reason === 'end_turn' ? 'answered' : why && `${number > 1 ? 'first: ' : ''}${excerpt(why, 200)}`;
    return `    ${count(number).padStart(7)}   ${reason.padEnd(13)} ${note ?? ''}`.trimEnd();
  });
  const hasForecast = !batch.finished_at && batch.forecast_usd !== null;
  return [
    `${batch.id} is ${batch.status}.`,
    ...(batch.detail ? [batch.detail] : []),
    ...field('Customer', batch.customer),
    ...field('Ended', `${count(endedRows(batch))} of ${plural(batch.total, 'row')}`),
    ...reasons,
    ...field('Open', tally({ queued, running, waiting, paused })),
    ...field('Spent', spendText(batch) + (unconfirmed ? `, with ${plural(unconfirmed, 'unconfirmed call')}` : '')),
    ...detours(batch.usage),
    ...field('Forecast', hasForecast && `${dollars(batch.forecast_usd ?? 0)} for all ${plural(batch.total, 'row')}`),
    ...field('Results', files.saved),
    ...nextSteps(api, batch, examples, files.out),
  ];
}

export function jobReport(job: Job): string[] {
  const output = typeof job.output === 'string' ? job.output : stringifyJson(job.output, undefined, 2);
  const why = job.error?.message ?? job.detail;
  return [
    `${job.id} is ${job.status}${job.stop_reason ? ` (${job.stop_reason})` : ''}.${why ? ` ${why}` : ''}`,
    ...field('Customer', job.customer),
    ...field('Model', job.model),
    ...field('Reused', job.reused_from),
    ...field('Reply by', fallbackThatAnswered(job)),
    ...field('Limits', limitsText(job.limits)),
    ...field('Used', `${plural(job.usage.turns, 'turn')}, ${plural(job.usage.total_tokens, 'token')}`),
    ...field('Spent', spendText(job)),
    ...detours(job.usage),
    ...field('Waits for', job.pending_tool_calls.map((call) => call.function.name).join(', ')),
    ...(job.output === null ? [] : ['', ...output.split(/\r?\n/)]),
  ];
}

export function poolReport(api: Api, pool: Pool): string[] {
  return [
    `The pool is ${pool.status}.`,
    ...field('Workers', pool.workers > 0 ? count(pool.workers) : 'none, so nothing can run'),
    ...field('Open jobs', tally(pool.counts) || 'none'),
    ...field('Spent', periodText(pool)),
    ...pool.keys.flatMap((key) => field('', `${periodText(key)} by ${key.name}`)),
    ...(pool.status === 'paused' ? ['', 'Let it go on:', `  ${api.command('continue')}`] : []),
  ];
}

export function batchList(batches: Batch[]): string[] {
  const lines = batches.map((batch) => {
    const ended = `${count(endedRows(batch))}/${count(batch.total)}`;
    const origin = [basename(inputOf(batch)), batch.key && `by ${batch.key}`].filter(Boolean).join(' ');
    return `  ${batch.id}  ${batch.status.padEnd(9)} ${ended.padStart(15)}  ${spendText(batch).padEnd(18)}  ${origin}`.trimEnd();
  });
  return lines.length > 0 ? ['Latest and running batches:', ...lines] : ['There are no batches.'];
}

/** What may have changed the price or the answers without failing anything. */
function detours({ fallbacks, context_trims }: Usage): string[] {
  return [
    ...field('Fallbacks', fallbacks > 0 && `another model took over ${plural(fallbacks, 'time')}`),
    ...field('Trimmed', context_trims > 0 && `old tool results were left out ${plural(context_trims, 'time')}`),
  ];
}

function periodText(spend: PeriodSpend): string {
  return `${spendText(spend)} ${spend.budget?.per === 'day' ? 'today' : 'this month'}`;
}

async function examplesOf(api: Api, batch: Batch): Promise<Examples> {
  const reasons = Object.keys(batch.stop_reasons).filter((reason) => reason !== 'end_turn');
  const pages = await Promise.all(
    reasons.map((reason) => api.get<{ data: Job[] }>(`/v1/jobs?batch_id=${batch.id}&stop_reason=${reason}&limit=1`)),
  );
  return Object.fromEntries(pages.flatMap(({ data }) => data.map((job) => [job.stop_reason, job])));
}
