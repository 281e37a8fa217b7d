import type { Job } from '../../shared/domain/job.js';
import { describeJobs, readJobRecords } from '../../shared/store/jobs.js';
import { indexPages } from '../../shared/store/listing.js';
import type { Store } from '../../shared/store/store.js';

const PAGE = 10;
/** Sub-agents share the index, and a batch may start 100,000. A page looks only this far, and may come back short. */
const MAX_SCANNED = 400;

export async function listSingleJobs(
  store: Store,
  owner: string | undefined,
  after?: string,
): Promise<{ data: Job[]; next: string | null }> {
  const ids: string[] = [];
  for await (const page of indexPages(store, 'work', { owner, after })) {
    if (ids.push(...page) >= MAX_SCANNED) break;
  }
  const jobIds = ids.slice(0, MAX_SCANNED).filter((id) => id.startsWith('job_'));
  const singles = (await readJobRecords(store, jobIds)).filter((job) => !job.parent);
  const next = singles.length > PAGE ? singles[PAGE - 1]?.id : ids[MAX_SCANNED - 1];
  return { data: await describeJobs(store, singles.slice(0, PAGE)), next: next ?? null };
}
