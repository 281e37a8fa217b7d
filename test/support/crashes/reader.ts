import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HttpClient } from '../http.js';

/**
 * Reads a batch in every way, over and over, and fails if a row that it has seen end is ever missing or different.
 * An outage may refuse a request or break it off. `stop` gives the number of ended rows that were seen again.
 */
export function watchEndedRows({ get }: Pick<HttpClient, 'get'>, batchId: string) {
  const ended = new Map<string, object>();
  let [isOver, compared] = [false, 0];

  async function read(path: string) {
    const reply = await get(path).catch(() => undefined);
    if (!reply || reply.status === 503) return undefined;
    assert.equal(reply.status, 200, `${path}: ${JSON.stringify(reply.body)}`);
    return reply.body;
  }

  function compare(jobs, expectedIds: string[]) {
    // Spend is left out, since a worker that was frozen may still correct it.
    const told = ({ status, output, finished_at, usage }) => ({ status, output, finished_at, turns: usage.turns });
    const now = new Map<string, object>(jobs.map((job) => [job.id, told(job)]));
    for (const id of expectedIds) assert.deepEqual(now.get(id), ended.get(id), `${id} had ended, and has changed.`);
    compared += expectedIds.length;
    for (const job of jobs) if (job.status === 'completed') ended.set(job.id, told(job));
  }

  async function readOnce() {
    const results = await read(`/v1/batches/${batchId}/results`);
    if (results) compare(results.trim().split('\n').map(JSON.parse), [...ended.keys()]);
    // The latest to end are those that are on their way to the archive.
    for (const id of [...ended.keys()].slice(-5)) {
      const job = await read(`/v1/jobs/${id}`);
      if (job) compare([job], [id]);
      const transcript = await read(`/v1/jobs/${id}/messages`);
      if (job && transcript) assert.equal(transcript.messages.at(-1).content, job.output);
    }
    const batch = await read(`/v1/batches/${batchId}`);
    if (batch) assert.ok(batch.counts.completed >= ended.size, 'The batch counts fewer rows than have ended.');
    const page = await read(`/v1/jobs?batch_id=${batchId}&status=completed&limit=1000`);
    if (page) compare(page.data, [...ended.keys()]);
  }

  const watching = (async () => {
    for (; !isOver; await sleep(300)) await readOnce();
    await readOnce();
  })();
  // A failure is met at `stop`.
  watching.catch(() => {});
  return {
    async stop() {
      isOver = true;
      await watching;
      return compared;
    },
  };
}
