import type { Job } from '../../shared/domain/job.js';
import { jsonObjectSchema } from '../../shared/domain/messages.js';
import { parseOrRefuse } from '../../shared/domain/refusal.js';
import { hasEnded } from '../../shared/domain/status.js';
import type { JobRecord } from '../../shared/store/records.js';
import { cancelWork } from '../../shared/work/end-work.js';
import { readPoolPause } from '../../shared/work/read-batches.js';
import { readWholeJobs, showWholeJob } from '../../shared/work/read-jobs.js';
import { type Failure, sendError } from '../http/errors.js';
import { type Call, type Route, route, submissionOf } from '../http/route.js';
import { fieldsFromChatRequest } from '../input/chat-request.js';
import { findJob, found, isAtRest } from '../routes/find.js';
import { singleJobSchema, submitJob } from '../submit/submit-job.js';
import { refuseWaiting } from './approvals.js';
import { completionOf, hasAnswer } from './completion.js';
import { BASE_PATH, openAiObject } from './protocol.js';

/** The codes, mostly providers' own, that lay a failure on the request. */
const REQUEST_FAULT = /^(invalid_(request_error|value|tools)|unsupported_\w+|http_(400|413|422))$/;

export const chatRoute: Route = route({
  method: 'post',
  path: `${BASE_PATH}/chat/completions`,
  summary: 'Run a job to its end, and answer with one chat completion for the whole loop.',
  access: 'user',
  body: jsonObjectSchema.describe(
    'A Chat Completions request. It may add agent, limits, max_turns, budget and customer.',
  ),
  returns: openAiObject('chat.completion'),
  async handle(call) {
    const { services, body, response } = call;
    const { customer, ...request } = body;
    const fields = parseOrRefuse(singleJobSchema, {
      ...fieldsFromChatRequest(request),
      customer: customer ?? undefined,
    });
    refuseWaiting(services.resolver, fields);
    // From here on the job may exist, and a retry would be paid for again.
    response.set('x-should-retry', 'false');
    const id = await submitJob(services, fields, submissionOf(call), { never_wait: true });
    response.set('x-request-id', id);

    const interruption = await runToEnd({ ...call, id });
    const whole = found((await readWholeJobs(services, [id]))[0], 'job', id);
    if (hasAnswer(whole.record)) return completionOf(services, whole);
    return sendError(
      call.request,
      response,
      services.config,
      interruption ?? failureOf(await showWholeJob(services, whole)),
    );
  },
});

/** Nobody could collect a later answer, so a job that is left open is cancelled. Returns why. */
async function runToEnd(call: Call): Promise<Failure | undefined> {
  const { services, id, gone } = call;
  const job = await services.watcher
    .until(id, gone, () => findJob(call), isAtRest)
    .catch((error) => {
      cancelWork(services, { id }, 'The request that waited for it broke down.').catch(() => {});
      throw error;
    });
  if (hasEnded(job.status)) return undefined;
  const failure = await whyLeftOpen(call, job);
  await cancelWork(services, job, failure.message);
  return failure;
}

async function whyLeftOpen({ services, gone }: Call, { status, detail }: JobRecord): Promise<Failure> {
  if (!isAtRest({ status })) {
    const cause = gone.aborted ? 'The client disconnected' : 'The API is stopping';
    return { status: 503, code: 'unavailable', message: `${cause}, so the job was cancelled.` };
  }
  const message = `${detail} This protocol cannot wait, so the job was cancelled.`;
  if (status === 'waiting') return { status: 409, code: 'conflict', message };
  return (await readPoolPause(services))
    ? { status: 503, code: 'pool_paused', message }
    : { status: 429, code: 'budget_exhausted', message };
}

function failureOf({ error, detail }: Job): Failure {
  if (!error) return { status: 409, code: 'cancelled', message: detail ?? 'The job was cancelled.' };
  // OpenAI's clients know a full context by this name.
  if (error.code === 'context_full') return { status: 400, ...error, code: 'context_length_exceeded' };
  return { status: REQUEST_FAULT.test(error.code) ? 400 : 502, ...error };
}
