import { newId } from '../../shared/domain/ids.js';
import type { JobFields, JobSpec } from '../../shared/domain/job-request.js';
import { packSpec } from '../../shared/work/specs.js';
import { acceptOnce, type Intake, requireRoomInRedis, type Submission } from './intake.js';

/** Returns the job's id. */
export async function submitJob(
  intake: Intake,
  fields: JobFields,
  submission: Submission,
  mode: Pick<JobSpec, 'never_wait'> = {},
): Promise<string> {
  const { store, resolver } = intake;
  const job = { id: newId('job'), ...submission };
  const id = await acceptOnce(intake, job, async (since) => {
    const resolved = resolver.resolve(fields);
    resolver.requireBoundable(resolved.spec, [resolved.budget, ...resolver.standingBudgets(job.owner)]);
    await requireRoomInRedis(intake);
    return store.steer.createJob(
      { ...job, ...resolver.termsOf(resolved) },
      packSpec({ ...resolved.spec, ...mode }),
      since,
    );
  });
  intake.dispatchSoon();
  return id;
}
