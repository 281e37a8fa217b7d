import { pipeline } from 'node:stream/promises';
import type { Batch } from '../../shared/domain/batch.js';
import type { Job } from '../../shared/domain/job.js';
import type { Pool } from '../../shared/domain/pool.js';
import type { Api } from './api.js';
import { EXIT, refused } from './failure.js';
import type { Flags } from './flags.js';
import { followBatch, followJob } from './follow.js';
import { count, plural } from './format.js';
import { endedRows } from './progress.js';
import { batchList, batchReport, jobReport, poolReport } from './reports.js';
import { checkOut, formatFor, inputOf, saveResults } from './results-file.js';
import { inert, print, printJson, say } from './terminal.js';

export function isBatchId(id: string): boolean {
  return id.startsWith('batch_');
}

export function pathOf(id: string): string {
  return `/v1/${isBatchId(id) ? 'batches' : 'jobs'}/${id}`;
}

export async function status(api: Api, id: string | undefined, flags: Flags): Promise<number> {
  if (flags.out !== undefined && !(id && isBatchId(id))) throw refused('--out is for a batch, so give its id.');
  if (!id && flags.watch) throw refused('--watch follows one batch or job, so give its id.');
  if (!id) return overview(api, flags);
  const work = await api.get<Batch | Job>(pathOf(id));
  if (!flags.watch) return show(api, work, flags);
  if (!('total' in work)) return followJob(api, work, flags);
  checkOut(flags.out, inputOf(work));
  return followBatch(api, work, flags);
}

export async function results(api: Api, id: string, flags: Flags): Promise<number> {
  const batch = await api.get<Batch>(pathOf(id));
  const format = flags.json ? 'jsonl' : (flags.format ?? formatFor(batch, flags.out));
  if (flags.out === undefined) {
    await printDownload(api, `${pathOf(id)}/results?format=${format}`);
  } else {
    checkOut(flags.out, inputOf(batch));
    await saveResults(api, id, flags.out, format);
    say(`Wrote ${plural(batch.total, 'row')} to ${flags.out}.`);
  }
  if (!batch.finished_at) say(`The batch is ${batch.status}: ${count(endedRows(batch))} of its rows have ended.`);
  return EXIT.completed;
}

export async function show(api: Api, thing: Batch | Job | Pool, flags: Flags): Promise<number> {
  if (flags.json) printJson(thing);
  else if ('workers' in thing) print(...poolReport(api, thing));
  else print(...('total' in thing ? await batchReport(api, thing, {}) : jobReport(thing)));
  return EXIT.completed;
}

async function overview(api: Api, flags: Flags): Promise<number> {
  const list = async (query: string) => (await api.get<{ data: Batch[] }>(`/v1/batches?${query}`)).data;
  // A batch that is spending must not be hidden by newer ones.
  const both = [...(await list('limit=10')), ...(await list('status=running&limit=100'))];
  const batches = [...new Map(both.map((batch) => [batch.id, batch])).values()];
  const pool = await api.poolIfAllowed();
  if (flags.json) printJson({ ...pool, batches });
  else print(...(pool ? [...poolReport(api, pool), ''] : []), ...batchList(batches));
  return EXIT.completed;
}

export async function printDownload(api: Api, path: string): Promise<void> {
  const bytes = api.download(path);
  await pipeline(process.stdout.isTTY ? forTerminal(bytes) : bytes, process.stdout, { end: false });
}

async function* forTerminal(bytes: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const chunk of bytes) yield inert(decoder.decode(chunk, { stream: true }).replaceAll('\r', ''));
}
