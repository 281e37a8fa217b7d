import { z } from 'zod';
import {
  batchOptionsSchema,
  batchSchema,
  continueBatchSchema,
  dryRunSchema,
  retryBatchSchema,
} from '../../shared/domain/batch.js';
import { parseId } from '../../shared/domain/ids.js';
import { jobFieldsSchema } from '../../shared/domain/job-request.js';
import { jsonObjectSchema } from '../../shared/domain/messages.js';
import { BATCH_STATUSES } from '../../shared/domain/status.js';
import { cancelWork, purgeBatch, removeQueueEntries, removeWork, stillOpen } from '../../shared/work/end-work.js';
import { listBatches, readResults } from '../../shared/work/listing.js';
import { describeBatches } from '../../shared/work/read-batches.js';
import { showWholeJobs } from '../../shared/work/read-jobs.js';
import { keyAskedFor } from '../http/access.js';
import { type Route, route, submitterOf } from '../http/route.js';
import { readBatchRequest } from '../input/batch-request.js';
import { writeResults } from '../results/write-results.js';
import { continueBatch, retryBatch } from '../submit/steer-batch.js';
import { dryRun, submitBatch } from '../submit/submit-batch.js';
import { findBatch, found, showAccepted, showBatch } from './find.js';
import { deletedSchema, fillPage, IDEMPOTENCY_HEADER, pageOf, pageQuery, payerFilters, waitQuery } from './queries.js';

export const batchRoutes: Route[] = [
  route({
    method: 'post',
    path: '/v1/batches',
    summary: 'Submit a batch, whole or not at all.',
    headers: IDEMPOTENCY_HEADER,
    access: 'user',
    query: waitQuery.extend({ dry_run: z.stringbool().optional().describe('Check the rows and store nothing.') }),
    accepts: {
      'application/json': batchOptionsSchema.extend({
        jobs: z.array(
          z.union([jobFieldsSchema, jsonObjectSchema.describe('An OpenAI Batch line, or a record for the template.')]),
        ),
      }),
      'multipart/form-data': z.object({ file: z.file(), options: batchOptionsSchema.optional() }),
    },
    returns: z.union([batchSchema, dryRunSchema]),
    statuses: [202, 200],
    async handle(call) {
      const { services, caller, query } = call;
      const input = await readBatchRequest(call.request);
      let id: string;
      try {
        const request = { options: input.options, rows: input.rows() };
        if (query.dry_run) return await dryRun(services, request, caller.owner);
        id = await submitBatch(services, request, submitterOf(call));
      } finally {
        await input.close();
      }
      return showAccepted({ ...call, id }, showBatch);
    },
  }),
  route({
    method: 'get',
    path: '/v1/batches',
    summary: 'List batches, newest first.',
    access: 'user',
    query: pageQuery.extend({ status: z.enum(BATCH_STATUSES).optional(), ...payerFilters }),
    returns: pageOf(batchSchema),
    async handle({ services, caller, query }) {
      await services.archiver.catchUp();
      const before = query.after && `batch_${parseId(query.after)?.stem}`;
      const batches = listBatches(services, { ...query, owner: keyAskedFor(caller, query.key), before });
      return fillPage(describeBatches(services, batches), query.limit);
    },
  }),
  route({
    method: 'get',
    path: '/v1/batches/{id}',
    summary: 'Read a batch.',
    access: 'user',
    query: waitQuery,
    returns: batchSchema,
    handle: (call) => showBatch(call, call.query.wait),
  }),
  route({
    method: 'get',
    path: '/v1/batches/{id}/results',
    summary: 'Download every job of a batch in input order, at any time.',
    access: 'user',
    query: z.strictObject({ format: z.enum(['jsonl', 'csv']).default('jsonl') }),
    returns: ['application/x-ndjson', 'text/csv'],
    async handle(call) {
      const { services, id, query, response } = call;
      const batch = await findBatch(call);
      const { columns } = found(await services.archive.batches.plan(id), 'batch', id);
      response.set('content-disposition', `attachment; filename="${id}.${query.format}"`);
      await writeResults(showWholeJobs(services, readResults(services, batch)), query.format, columns, response);
    },
  }),
  route({
    method: 'post',
    path: '/v1/batches/{id}/continue',
    summary: 'Set the budget, lift any pause, and continue the jobs that ended for the given reasons.',
    access: 'user',
    query: waitQuery,
    body: continueBatchSchema,
    returns: batchSchema,
    async handle(call) {
      await continueBatch(call.services, await findBatch(call), call.body);
      return showBatch(call, call.query.wait);
    },
  }),
  route({
    method: 'post',
    path: '/v1/batches/{id}/retry',
    summary: 'Run rows afresh, by default the failed ones, and replace their results.',
    access: 'user',
    query: waitQuery,
    body: retryBatchSchema,
    returns: batchSchema,
    async handle(call) {
      await retryBatch(call.services, await findBatch(call), call.body);
      return showBatch(call, call.query.wait);
    },
  }),
  route({
    method: 'post',
    path: '/v1/batches/{id}/pause',
    summary: 'Pause each job of a batch at its next turn.',
    access: 'user',
    returns: batchSchema,
    async handle(call) {
      await call.services.store.steer.halt((await findBatch(call)).id, 'The batch was paused on request.');
      return showBatch(call);
    },
  }),
  route({
    method: 'post',
    path: '/v1/batches/{id}/cancel',
    summary: 'End every open job of a batch.',
    access: 'user',
    returns: batchSchema,
    async handle(call) {
      await cancelWork(call.services, await findBatch(call), 'The batch was cancelled on request.');
      return showBatch(call);
    },
  }),
  route({
    method: 'delete',
    path: '/v1/batches/{id}',
    summary: 'Remove an ended batch, with its jobs and their transcripts.',
    access: 'user',
    returns: deletedSchema,
    async handle(call) {
      if (!(await removeWork(call.services, [(await findBatch(call)).id]))) throw stillOpen(call.id);
      await purgeBatch(call.services, call.id);
      await removeQueueEntries(call.services.queue, call.id);
      return { id: call.id, deleted: true };
    },
  }),
];
