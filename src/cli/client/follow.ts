import type { Batch } from '../../shared/domain/batch.js';
import type { Job } from '../../shared/domain/job.js';
import { type Api, throughOutage } from './api.js';
import { EXIT } from './failure.js';
import type { Flags } from './flags.js';
import { plural } from './format.js';
import { Progress } from './progress.js';
import { batchReport, jobReport } from './reports.js';
import { defaultOut, formatFor, saveResults } from './results-file.js';
import { print, printJson, say } from './terminal.js';

/** Without the right to read the pool, only a long standstill tells that it may have no worker. */
const STANDSTILL_MS = 10_000;

/** Shows a batch until it rests, writes its results and sums it up. Returns the exit code. */
export async function followBatch(api: Api, start: Batch, flags: Flags): Promise<number> {
  const attach = api.command('status', start.id, '--watch', ...(flags.out ? ['--out', flags.out] : []));
  if (flags.detach) return detach(start, attach, flags);
  onInterrupt('Detached; the batch goes on. Attach again:', `  ${attach}`);

  const progress = new Progress(Math.min(start.first ?? start.total, start.total));
  const explain = standstillExplainer(api);
  let batch = start;
  while (batch.status === 'running') {
    progress.show(batch);
    batch = await throughOutage(() => api.get<Batch>(`/v1/batches/${start.id}?wait=1`));
    if (batch.status === 'running') await explain(batch.counts);
  }

  const saved = flags.out ?? defaultOut(batch);
  await throughOutage(() => saveResults(api, batch.id, saved, formatFor(batch, saved)));
  say(...(await throughOutage(() => batchReport(api, batch, { saved, out: flags.out }))));
  if (flags.json) printJson({ ...batch, results_file: saved });
  return batch.counts.completed === batch.total ? EXIT.completed : EXIT.incomplete;
}

export async function followJob(api: Api, start: Job, flags: Flags): Promise<number> {
  const attach = api.command('status', start.id, '--watch');
  if (flags.detach) return detach(start, attach, flags);
  onInterrupt('Detached; the job goes on. Attach again:', `  ${attach}`);

  const explain = standstillExplainer(api);
  let job = start;
  while (job.status === 'queued' || job.status === 'running') {
    job = await throughOutage(() => api.get<Job>(`/v1/jobs/${start.id}?wait=1`));
    await explain({ [job.status]: 1 });
  }
  if (flags.json) printJson(job);
  else print(...jobReport(job));
  return job.status === 'completed' ? EXIT.completed : EXIT.incomplete;
}

/** Sets what Ctrl-C says before it ends the command. */
export function onInterrupt(...lines: string[]): void {
  process.removeAllListeners('SIGINT').on('SIGINT', () => {
    say(...lines);
    process.exit(EXIT.other);
  });
}

function detach(work: Batch | Job, attach: string, flags: Flags): number {
  say(`${work.id} is ${work.status}. Follow it:`, `  ${attach}`);
  if (flags.json) printJson(work);
  return EXIT.completed;
}

/** Says why nothing moves, once for each standstill. */
function standstillExplainer(api: Api): (counts: Partial<Batch['counts']>) => Promise<void> {
  let last = { counts: '', since: 0, said: '' };
  return async (counts) => {
    const seen = JSON.stringify(counts);
    if (seen !== last.counts) {
      last = { counts: seen, since: Date.now(), said: '' };
      return;
    }
    const reason = await whyStill(api, counts, Date.now() - last.since);
    if (reason && reason !== last.said) say(reason);
    last.said = reason ?? '';
  };
}

async function whyStill(api: Api, counts: Partial<Batch['counts']>, stillMs: number): Promise<string | undefined> {
  const pool = await throughOutage(() => api.poolIfAllowed());
  if (pool?.workers === 0) return 'No worker is running, so nothing moves. Start "stipend worker" on the same Redis.';
  if (counts.running) return undefined;
  if (counts.waiting)
    return `Waiting for tool results or approvals for ${plural(counts.waiting, 'job')}; see ${api.url}/`;
  if (!pool && stillMs > STANDSTILL_MS) return 'Nothing has run for a while. The pool is busy, or has no worker.';
}
