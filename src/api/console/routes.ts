import { z } from 'zod';
import { batchSchema } from '../../shared/domain/batch.js';
import { jobSchema } from '../../shared/domain/job.js';
import { listSingleJobs } from '../../shared/work/listing.js';
import { describeBatches, readOpenBatches } from '../../shared/work/read-batches.js';
import { showWholeJobs } from '../../shared/work/read-jobs.js';
import { type Route, route } from '../http/route.js';
import { findBatch, findJob } from '../routes/find.js';
import { fillPage, idQuery } from '../routes/queries.js';
import { costSampleSchema, sampleCosts } from './cost-sample.js';
import { sendFile } from './files.js';
import { readSteps, stepsSchema } from './steps.js';

const MAX_OPEN_BATCHES = 100;
const SINGLE_JOBS_A_PAGE = 10;

/** The page, and the few readings that it needs and that /v1 has no cheap way to give. */
export const consoleRoutes: Route[] = [
  route({
    method: 'get',
    path: '/',
    summary: 'The console.',
    access: 'user',
    query: z.looseObject({}),
    returns: ['text/html'],
    handle: ({ response }) => sendFile('index.html', response),
  }),
  route({
    method: 'get',
    path: '/console/files/{id}',
    summary: 'For the console: a script, a style sheet or the icon.',
    access: 'user',
    returns: ['text/javascript', 'text/css', 'image/svg+xml'],
    handle: ({ id, response }) => sendFile(id, response),
  }),
  route({
    method: 'get',
    path: '/console/viewer',
    summary: 'For the console: who is signed in.',
    access: 'user',
    returns: z.object({ key: z.string().nullable(), is_admin: z.boolean() }),
    handle: ({ caller }) => ({ key: caller.owner ?? null, is_admin: caller.sees === undefined }),
  }),
  route({
    method: 'get',
    path: '/console/open-batches',
    summary: `For the console: up to ${MAX_OPEN_BATCHES} open batches, however old, with the running ones first.`,
    access: 'user',
    returns: z.object({ data: z.array(batchSchema) }),
    async handle({ services, caller }) {
      const open = (await readOpenBatches(services))
        .filter((batch) => !caller.sees || batch.owner === caller.sees)
        .reverse()
        .sort((a, b) => Number(b.status === 'running') - Number(a.status === 'running'));
      return { data: (await fillPage(describeBatches(services, open), MAX_OPEN_BATCHES)).data };
    },
  }),
  route({
    method: 'get',
    path: '/console/single-jobs',
    summary: 'For the console: jobs that are neither rows nor sub-agents, newest first.',
    access: 'user',
    query: z.strictObject({ after: idQuery.describe('The `next` of the page before.') }),
    returns: z.object({ data: z.array(jobSchema), next: z.string().nullable() }),
    async handle({ services, caller, query }) {
      await services.archiver.catchUp();
      const jobs = listSingleJobs(services, { owner: caller.sees, withoutSubAgents: true }, query.after);
      const { data, has_more } = await fillPage(showWholeJobs(services, jobs), SINGLE_JOBS_A_PAGE);
      return { data, next: has_more ? data.at(-1)?.id : null };
    },
  }),
  route({
    method: 'get',
    path: '/console/batches/{id}/costs',
    summary: "For the console: what a batch's ended jobs cost, from an even sample if there are many.",
    access: 'user',
    returns: costSampleSchema,
    handle: async (call) => sampleCosts(call.services, await findBatch(call)),
  }),
  route({
    method: 'get',
    path: '/console/jobs/{id}/steps',
    summary: "For the console: a page of a job's log, with the cost of each step.",
    access: 'user',
    query: z.strictObject({ from: z.coerce.number().int().min(0).default(0).describe('Steps already read.') }),
    returns: stepsSchema,
    handle: async (call) => readSteps(call.services, await findJob(call), call.query.from),
  }),
];
