import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { ResultColumns } from '../../shared/domain/batch.js';
import type { Job } from '../../shared/domain/job.js';
import { stringifyJson } from '../../shared/domain/json.js';
import { csvLines } from './csv-lines.js';

const CONTENT_TYPES = { jsonl: 'application/x-ndjson; charset=utf-8', csv: 'text/csv; charset=utf-8' };

/** If reading the jobs fails, the connection is cut, so that part of the results cannot pass for all of them. */
export async function writeResults(
  jobs: AsyncIterable<Job>,
  format: 'jsonl' | 'csv',
  columns: ResultColumns,
  response: ServerResponse,
): Promise<void> {
  response.setHeader('Content-Type', CONTENT_TYPES[format]);
  try {
    await pipeline(format === 'csv' ? csvLines(jobs, columns) : jsonLines(jobs), response);
  } catch (error) {
    const readerLeft = (error as NodeJS.ErrnoException).code === 'ERR_STREAM_PREMATURE_CLOSE';
    if (!readerLeft) throw error;
  }
}

async function* jsonLines(jobs: AsyncIterable<Job>): AsyncGenerator<string> {
  for await (const job of jobs) yield `${stringifyJson(job)}\n`;
}
