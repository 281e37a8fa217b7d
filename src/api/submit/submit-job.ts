import { newId } from '../../shared/domain/ids.js';
import type { JobFields, JobSpec } from '../../shared/domain/job-request.js';
import { packSpec } from '../../shared/store/specs.js';
import {
  acceptedEarlier,
  acceptedId,
  deadlineForNewWork,
  type Intake,
  type Submitter,
  storedIdempotency,
} from './intake.js';

/** Returns the job's id. */
export async function submitJob(
  intake: Intake,
  fields: JobFields,
  submitter: Submitter,
  mode: Pick<JobSpec, 'never_wait'> = {},
): Promise<string> {
  const earlier = await acceptedEarlier(intake.store, submitter);
  if (earlier) return earlier;
  const { store, resolver } = intake;
  const resolved = resolver.resolve(fields);
  resolver.requireBoundable(resolved.spec, [resolved.budget, ...resolver.standingBudgets(submitter.owner)]);
  const job = { id: newId('job'), owner: submitter.owner, ...resolver.recordOf(resolved) };
  const args = { job, deadline: await deadlineForNewWork(store), idempotency: storedIdempotency(submitter) };
  const id = acceptedId(await store.run('create-job', args, [packSpec({ ...resolved.spec, ...mode })]));
  intake.dispatchSoon();
  return id;
}
