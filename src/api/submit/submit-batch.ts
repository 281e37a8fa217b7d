import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchOptions, Row } from '../../shared/domain/batch.js';
import { newId } from '../../shared/domain/ids.js';
import type { JobSpec } from '../../shared/domain/job-request.js';
import { stringifyJson } from '../../shared/domain/json.js';
import type { JsonObject } from '../../shared/domain/messages.js';
import type { AboutBatch } from '../../shared/store/batches.js';
import { storedBudget } from '../../shared/store/records.js';
import { packSpec } from '../../shared/store/specs.js';
import { removeWork } from '../../shared/work/end-work.js';
import { chunks } from './chunks.js';
import {
  acceptedEarlier,
  acceptedId,
  deadlineForChange,
  deadlineForNewWork,
  type Intake,
  refuseIfLate,
  type Submitter,
  storedIdempotency,
} from './intake.js';
import { politely } from './row-passes.js';
import { resolveRow, type Survey, surveyRows } from './survey.js';

export interface BatchRequest {
  options: BatchOptions;
  /** Called twice: to check the rows, and to store them. */
  rows(): AsyncIterable<Row>;
  /** For a protocol that has no pause: where a budget or a fault would pause the batch, it is cancelled. */
  neverPause?: true;
  origin?: JsonObject;
}

interface PackedRow {
  record: object;
  spec: string;
}

/** Stores a batch whole or not at all: its rows are staged unseen, and one write makes them exist. Returns its id. */
export async function submitBatch(intake: Intake, request: BatchRequest, submitter: Submitter): Promise<string> {
  const earlier = await acceptedEarlier(intake.store, submitter);
  if (earlier) return earlier;
  await deadlineForNewWork(intake.store);
  const survey = await surveyRows(intake.resolver, request.rows(), request.options, submitter.owner);
  const stagedId = newId('batch');
  let id: string | undefined;
  try {
    await stageRows(intake, request, stagedId, survey.shared, submitter.owner);
    id = await commit(intake, request, stagedId, survey, submitter);
  } finally {
    // Where Redis cannot be reached, the upload's lease runs out and a worker removes it.
    if (id !== stagedId)
      await Promise.race([removeWork(intake.store, stagedId, { upload: true }).catch(() => {}), sleep(500)]);
  }
  intake.dispatchSoon();
  return id;
}

async function stageRows(
  { store, resolver }: Intake,
  request: BatchRequest,
  batch: string,
  shared: Partial<JobSpec>,
  owner: string | undefined,
): Promise<void> {
  async function* packedRows(): AsyncGenerator<PackedRow> {
    for await (const row of politely(request.rows())) {
      const job = resolveRow(resolver, row, request.options);
      yield { record: resolver.recordOf(job), spec: packSpec(job.spec, shared) };
    }
  }
  async function stage(chunk: PackedRow[], after: number): Promise<void> {
    const args = { batch, owner, after, rows: chunk.map((row) => row.record) };
    const specs = chunk.map((row) => row.spec);
    refuseIfLate(await store.run('stage-rows', args, specs));
    await deadlineForNewWork(store);
  }
  // Redis stores one chunk while the next is made.
  let staging = Promise.resolve();
  let after = 0;
  try {
    for await (const chunk of chunks(packedRows())) {
      await staging;
      staging = stage(chunk, after);
      // A failure is met at the next await, and must not count as unhandled until then.
      staging.catch(() => {});
      after += chunk.length;
    }
  } finally {
    await staging;
  }
}

async function commit(
  { store }: Intake,
  request: BatchRequest,
  batch: string,
  survey: Survey,
  submitter: Submitter,
): Promise<string> {
  const { options } = request;
  const { usd, tokens } = storedBudget(options.budget ?? {});
  const settings = {
    budget_usd: usd,
    budget_tokens: tokens,
    first: options.first,
    guessed_turns: survey.guessedTurns,
    never_pause: request.neverPause,
    hooked: options.webhook_url ? true : undefined,
  };
  const about: AboutBatch = {
    metadata: options.metadata ?? {},
    webhook_url: options.webhook_url ?? null,
    columns: survey.columns,
    unbounded: survey.unbounded,
    unpriced: survey.unpriced,
    origin: request.origin,
  };
  const args = { batch, settings, deadline: await deadlineForChange(store), idempotency: storedIdempotency(submitter) };
  return acceptedId(
    await store.run('commit-batch', args, [
      stringifyJson({ ...survey.shared, never_wait: request.neverPause }),
      stringifyJson(about),
    ]),
  );
}
