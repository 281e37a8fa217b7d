// A request to either of OpenAI's APIs runs one job, and lasts as long as that does.

import { withoutSecrets } from '../../shared/config/secrets.js';
import type { Job } from '../../shared/domain/job.js';
import type { JsonObject } from '../../shared/domain/messages.js';
import { invalid, parseOrRefuse } from '../../shared/domain/refusal.js';
import { hasEnded } from '../../shared/domain/status.js';
import type { JobRecord } from '../../shared/store/records.js';
import { cancelWork } from '../../shared/work/end-work.js';
import { readPoolPause } from '../../shared/work/read/read-batches.js';
import { asFailure, Failure } from '../http/errors.js';
import { type Call, submitterOf } from '../http/route.js';
import { eventFrame, sendEvents } from '../http/streaming.js';
import { findJob, isAtRest } from '../routes/find.js';
import { refuseWaiting } from '../submit/never-wait.js';
import { singleJobSchema, submitJob } from '../submit/submit-job.js';
import { type Answer, findAnswer, hasAnswer } from './answer.js';
import { takeOverOrSubmit } from './repeated-request.js';

/** The codes, mostly providers' own, that lay a failure on the request. */
const REQUEST_FAULT = /^(invalid_(request_error|value|tools)|unsupported_\w+|http_(400|413|422))$/;
/** These clients do not heed x-should-retry. They would run a failed job again, up to six times, unless told 400. */
const RETRIES_REGARDLESS = /\b(ai-sdk|langchainjs)\b/;

/** What one API sends: when the job has been accepted, and then when it has ended in one way or the other. */
export interface StreamEvents {
  opening(accepted: Answer): JsonObject[];
  answer(answer: Answer): (JsonObject | '[DONE]')[];
  failure(failure: Failure): JsonObject[];
}

/** Returns the call with its job's id. */
export async function submitRequest(call: Call<unknown, JsonObject>, jobFields: JsonObject): Promise<Call> {
  const { services, body, response } = call;
  const fields = parseOrRefuse(singleJobSchema, { ...jobFields, customer: body.customer ?? undefined });
  const { spec } = services.resolver.resolve(fields);
  refuseWaiting(services.resolver, spec);
  if (spec.service_tier === 'batch') {
    throw invalid(
      'service_tier',
      'A request cannot wait for the batch tier, which can take a day. Use a batch, or POST /v1/jobs.',
    );
  }
  // From here on the job may exist, and a retry would be paid for again.
  response.set('x-should-retry', 'false');
  const submitter = submitterOf(call);
  const submit = (id?: string): Promise<string> =>
    submitJob(services, { id, fields, standsFor: body, never_wait: true }, submitter);
  const id = await (submitter.idempotency ? submit() : takeOverOrSubmit(call, submit));
  response.set('x-request-id', id);
  return { ...call, id };
}

/** Throws a `Failure` if the job ends without one. */
export async function waitForAnswer(call: Call): Promise<Answer> {
  const interruption = await waitOrCancel(call);
  const answer = await findAnswer(call);
  if (hasAnswer(answer.job)) return answer;
  throw interruption ?? failureOf(call, answer.job);
}

/**
 * No text goes out until the job has ended. Before that, any reply may yet be cut, tried again, repaired or followed by
 * a tool call, and neither API can take text back.
 */
export function answerAsStream(call: Call, events: StreamEvents): Promise<void> {
  const { services, request, response } = call;
  return sendEvents(response, async () => {
    try {
      const accepted = await findAnswer(call).catch(abandon(call));
      response.write(events.opening(accepted).map(eventFrame).join(''));
      const answer = await waitForAnswer(call);
      response.write(events.answer(answer).map(eventFrame).join(''));
    } catch (error) {
      const frames = events.failure(asFailure(error, request, services)).map(eventFrame);
      // A message may quote what the caller sent.
      response.write(withoutSecrets(frames.join(''), services.config.secrets));
    }
  });
}

function abandon({ services, id }: Call): (error: unknown) => never {
  return (error) => {
    cancelWork(services, { id }, 'The request that waited for it broke down.').catch(() => {});
    throw error;
  };
}

/** Nobody could collect a later answer, so a job that is left open is cancelled. Returns why. */
async function waitOrCancel(call: Call): Promise<Failure | undefined> {
  const { services, id, gone } = call;
  const job = await services.watcher.until(id, gone, () => findJob(call), isAtRest).catch(abandon(call));
  if (hasEnded(job.status)) return undefined;
  const failure = await whyLeftOpen(call, job);
  await cancelWork(services, job, failure.message);
  return failure;
}

async function whyLeftOpen({ services, gone }: Call, { status, detail }: JobRecord): Promise<Failure> {
  if (!isAtRest({ status })) {
    const cause = gone.aborted ? 'The client disconnected' : 'The API is stopping';
    return new Failure(503, 'unavailable', `${cause}, so the job was cancelled.`);
  }
  const message = `${detail} This protocol cannot wait, so the job was cancelled.`;
  if (status === 'waiting') return new Failure(409, 'conflict', message);
  return (await readPoolPause(services))
    ? new Failure(503, 'pool_paused', message)
    : new Failure(429, 'budget_exhausted', message);
}

function failureOf({ request }: Call, { error, detail }: Job): Failure {
  if (!error) return new Failure(409, 'cancelled', detail ?? 'The job was cancelled.');
  // OpenAI's clients know a full context by this name.
  if (error.code === 'context_full') return new Failure(400, 'context_length_exceeded', error.message);
  const isFinal = REQUEST_FAULT.test(error.code) || RETRIES_REGARDLESS.test(request.get('user-agent') ?? '');
  return new Failure(isFinal ? 400 : 502, error.code, error.message);
}
