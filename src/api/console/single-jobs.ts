import { parseId } from '../../shared/domain/ids.js';
import type { Job } from '../../shared/domain/job.js';
import { describeJobs, readJobRecords } from '../../shared/store/jobs.js';
import { keys } from '../../shared/store/keys.js';
import type { Store } from '../../shared/store/store.js';

const PAGE = 10;
/** Sub-agents share the index, and a batch may start 100,000. A page looks only this far, and may come back short. */
const MAX_SCANNED = 500;

export async function listSingleJobs(
  store: Store,
  owner: string | undefined,
  after = '',
): Promise<{ data: Job[]; next: string | null }> {
  const stem = parseId(after)?.stem;
  const index = keys.index('work', owner);
  const members = await store.redis.zrevrangebylex(index, stem ? `(${stem}` : '+', '-', 'LIMIT', 0, MAX_SCANNED);
  const ids = members.map((member) => member.split(':').reverse().join('_'));
  const jobIds = ids.filter((id) => id.startsWith('job_'));
  const singles = (await readJobRecords(store, jobIds)).filter((job) => !job.parent);
  const next = singles.length > PAGE ? singles[PAGE - 1]?.id : ids[MAX_SCANNED - 1];
  return { data: await describeJobs(store, singles.slice(0, PAGE)), next: next ?? null };
}
