import type { z } from 'zod';
import { customerIdSchema } from '../../shared/domain/customer.js';
import { newId } from '../../shared/domain/ids.js';
import { type JobSpec, jobFieldsSchema } from '../../shared/domain/job-request.js';
import { bookingFor, readStandingBudgets } from '../../shared/work/customers.js';
import { packSpec } from '../../shared/work/specs.js';
import { acceptOnce, fingerprintOf, type Intake, requireRoomInRedis, type Submitter } from './intake.js';

/** `customer` is no job field, so that in a row it stays data. */
export const singleJobSchema = jobFieldsSchema.safeExtend({ customer: customerIdSchema.optional() });

interface JobRequest extends Pick<JobSpec, 'never_wait'> {
  id?: string;
  fields: z.infer<typeof singleJobSchema>;
  /** What tells a repeated request from another, where that is not its fields. */
  standsFor?: unknown;
}

/** Returns the job's id. */
export async function submitJob(intake: Intake, request: JobRequest, submitter: Submitter): Promise<string> {
  const { store, resolver } = intake;
  const { customer, ...fields } = request.fields;
  const { owner, idempotency, traceparent } = submitter;
  const fingerprint = fingerprintOf(submitter, request.standsFor ?? request.fields)?.digest('base64url');
  const job = { id: request.id ?? newId('job'), customer, owner, idempotency, fingerprint };
  const id = await acceptOnce(intake, job, async (since) => {
    const resolved = resolver.resolve(fields);
    resolver.requireBoundable(resolved.spec, [resolved.budget, ...(await readStandingBudgets(intake, job))]);
    await requireRoomInRedis(intake);
    return store.steer.createJob(
      { ...job, ...(await bookingFor(intake, job)), ...resolver.termsOf(resolved) },
      packSpec({ ...resolved.spec, never_wait: request.never_wait, traceparent }),
      since,
    );
  });
  intake.dispatchSoon();
  return id;
}
