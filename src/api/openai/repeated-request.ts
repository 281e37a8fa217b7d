// OpenAI's clients send no Idempotency-Key, and a body cannot stand in for one: a prompt is often sent several times to
// get several answers. But a job whose API was killed has nobody to answer, so an equal request may have it.

import { createHash } from 'node:crypto';
import { finished } from 'node:stream';
import { newId } from '../../shared/domain/ids.js';
import { canonicalJson } from '../../shared/domain/json.js';
import { readJobRecords } from '../../shared/work/read/read-jobs.js';
import type { Call } from '../http/route.js';
import { hasAnswer } from './answer.js';

/** Long enough for a client's retries. An older answer may be out of date. */
const ANSWER_FRESH_MS = 120_000;

/** Returns the id of the request's job: one that an equal request left behind, or a new one that `submit` has stored. */
export async function takeOverOrSubmit(call: Call, submit: (id: string) => Promise<string>): Promise<string> {
  const { services, caller, body, response } = call;
  const fingerprint = createHash('sha256')
    .update(canonicalJson([caller.owner ?? null, body]))
    .digest('base64url');
  const abandoned = await takeAbandonedJob(call, fingerprint);
  const id = abandoned ?? newId('job');
  const opened = services.openRequests.open(fingerprint, id);
  finished(response, () => services.openRequests.close(fingerprint, id).catch(() => {}));
  await opened;
  return abandoned ?? submit(id);
}

async function takeAbandonedJob({ services }: Call, fingerprint: string): Promise<string | undefined> {
  for await (const id of services.openRequests.takeAbandoned(fingerprint)) {
    const [job] = await readJobRecords(services, [id]);
    if (job && (!job.finished_at || (hasAnswer(job) && Date.now() - job.finished_at < ANSWER_FRESH_MS))) return id;
  }
  return undefined;
}
