// A job's log as a person reads it, a page at a time, since a long one runs to tens of megabytes.

import type { Excerpt, TranscriptPage, TranscriptStep } from '../../shared/domain/console.js';
import type { ListedCall } from '../../shared/domain/history.js';
import type { Entry } from '../../shared/domain/log.js';
import { spentOf, timeOf } from '../../shared/store/record-views.js';
import type { JobRecord } from '../../shared/store/records.js';
import type { Backend } from '../../shared/work/backend.js';
import { readCalls } from '../../shared/work/read/read-history.js';
import { readStoredJobs } from '../../shared/work/read/read-jobs.js';
import { readLog } from '../../shared/work/read/read-logs.js';
import { readSpecs } from '../../shared/work/specs.js';
import { found } from '../routes/find.js';
import { logSteps, messageStep, unrecordedStep } from './steps.js';

const ENTRIES_A_PAGE = 100;
/** Read on both sides of a page, since a tool's result and a call's charge refer to entries near them. */
const MARGIN = 25;
const EXCERPT_LENGTH = 1500;

/** A page past the last is the last. The step whose key is `whole` is the only one given, and is not cut short. */
export async function readTranscript(
  backend: Backend,
  asked: JobRecord,
  wanted: { page: number; whole?: string },
): Promise<TranscriptPage> {
  // Calls first: one that ended after the job was read would pass for a call that its log never heard of.
  const calls = await readCalls(backend, asked);
  const [job = asked] = await readStoredJobs(backend, [asked.id]);
  const pages = Math.max(1, Math.ceil((job.logged ?? 0) / ENTRIES_A_PAGE));
  const page = Math.min(wanted.page, pages);
  const from = (page - 1) * ENTRIES_A_PAGE;
  const before = Math.min(from, MARGIN);
  const [around, opening] = await Promise.all([
    readLog(backend, job, from - before, before + ENTRIES_A_PAGE + MARGIN),
    page === 1 ? readOpening(backend, job) : [],
  ]);

  // Calls are matched with entries across the margins too, and then those sent during the page are kept.
  const timeOfEntry = (place: number): number | undefined => around[place]?.at;
  const ownCalls = sentBetween(calls, from > before ? timeOfEntry(0) : undefined).filter(
    ({ job_id }) => job_id === job.id,
  );
  const unrecorded = sentBetween(
    withoutEntry(ownCalls, around.slice(from > before ? 1 : 0)),
    timeOfEntry(before - 1),
    page < pages ? timeOfEntry(before + ENTRIES_A_PAGE - 1) : undefined,
  );
  const steps = logSteps(around, from - before)
    .slice(before, before + ENTRIES_A_PAGE)
    .flatMap((step) => step ?? []);
  for (const [i, call] of unrecorded.entries()) {
    // A call is sent after the entry before it, and before the one that tells of its failure.
    const next = steps.findIndex(({ at = '' }) => at > call.created_at);
    steps.splice(next < 0 ? steps.length : next, 0, unrecordedStep(call, `call-${i}`));
  }
  await addSubAgentsSpend(backend, steps);

  const all = [...opening, ...steps];
  const shown = wanted.whole ? all.filter(({ key }) => key === wanted.whole) : all.map(shortened);
  return { steps: shown, page, pages, spent_usd: spentOf(job).usd };
}

async function readOpening(backend: Backend, job: JobRecord): Promise<TranscriptStep[]> {
  const { instructions, messages } = found((await readSpecs(backend, [job]))[0], 'job', job.id);
  const given = instructions ? [{ role: 'system', content: instructions } as const, ...messages] : messages;
  return given.map((message, i) => ({ key: `opening-${i}`, ...messageStep(message) }));
}

function sentBetween(calls: ListedCall[], start = 0, end = Infinity): ListedCall[] {
  return calls.filter(({ created_at }) => Date.parse(created_at) >= start && Date.parse(created_at) < end);
}

/** The paid calls whose cost no entry has: those that brought no usage, and those whose run had lost its job. */
function withoutEntry(calls: ListedCall[], log: Entry[]): ListedCall[] {
  const recorded = log.flatMap((entry) => {
    if ('usage' in entry) return entry.usage ? `${entry.usage.input} ${entry.usage.output}` : [];
    return 'cost_usd' in entry && entry.cost_usd ? `fee ${entry.cost_usd}` : [];
  });
  return calls.filter((call) => {
    const sign = call.tool ? `fee ${call.cost_usd}` : `${call.input_tokens} ${call.output_tokens}`;
    const match = call.confirmed ? recorded.indexOf(sign) : -1;
    if (match >= 0) recorded.splice(match, 1);
    return match < 0;
  });
}

async function addSubAgentsSpend(backend: Backend, steps: TranscriptStep[]): Promise<void> {
  const byId = new Map(
    steps.flatMap((step) => (step.kind === 'sub_agent' && step.job_id ? [[step.job_id, step]] : [])),
  );
  for (const child of await readStoredJobs(backend, [...byId.keys()])) {
    const turns = `${child.turns ?? 0} ${child.turns === 1 ? 'turn' : 'turns'}`;
    const known = { cost_usd: spentOf(child).usd, remark: `${child.status}, ${turns}`, at: timeOf(child.created_at) };
    Object.assign(byId.get(child.id) ?? {}, known);
  }
}

function shortened(step: TranscriptStep): TranscriptStep {
  const cut = ({ text, length }: Excerpt): Excerpt => ({ text: text.slice(0, EXCERPT_LENGTH).toWellFormed(), length });
  return {
    ...step,
    body: step.body && cut(step.body),
    calls: step.calls?.map((call) => ({ ...call, arguments: cut(call.arguments) })),
  };
}
