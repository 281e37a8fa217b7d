import { jobFieldsSchema } from '../../shared/domain/job-request.js';
import { invalid } from '../../shared/domain/refusal.js';

export const JOB_FIELDS = new Set(Object.keys(jobFieldsSchema.shape));

/** What people write for a bound, in lower case without punctuation, under what they should write. */
const SPELLINGS: Record<string, string[]> = {
  max_turns: ['maxturns', 'maxsteps', 'maxiterations', 'turnlimit', 'limitturns', 'limitsturns'],
  limits: ['limits'],
  budget: ['budget', 'maxbudget', 'jobbudget'],
  max_output_tokens: ['maxtokens', 'maxoutputtokens', 'maxcompletiontokens', 'maxnewtokens'],
  'budget: {"usd": …}': ['budgetusd', 'usdbudget', 'maxbudgetusd', 'maxusd', 'maxcost', 'maxcostusd'],
  'budget: {"tokens": …}': ['budgettokens', 'tokenbudget'],
  'limits: {"total_tokens": …}': ['maxtotaltokens', 'tokenlimit'],
  'limits: {"tool_calls": …}': ['maxtoolcalls'],
  'limits: {"seconds": …}': ['maxseconds'],
  'limits: {"repeats": …}': ['maxrepeats'],
};
const FIX_BY_SPELLING = new Map(
  Object.entries(SPELLINGS).flatMap(([fix, spellings]) => spellings.map((spelling) => [spelling, fix] as const)),
);

/** Only these are also known by a slip of the finger: "max_stops" is one letter from "max_steps", and is data. */
const OFTEN_MISTYPED = ['maxturns', 'limits', 'budget', 'maxtokens', 'maxoutputtokens'];

/** A misspelt bound that passed as data would let the job run without it. */
export function refuseMisspeltBound(name: string, replyCapName = 'max_output_tokens'): void {
  const letters = name.toLowerCase().replace(/[\s_.-]/g, '');
  const fix = FIX_BY_SPELLING.get(OFTEN_MISTYPED.find((bound) => withinOneSlip(letters, bound)) ?? letters);
  if (fix === undefined) return;
  throw invalid(
    name,
    `${name} looks like a limit or budget, but would bound nothing. Write ${fix === 'max_output_tokens' ? replyCapName : fix}; if it is data, rename it or put it in metadata.`,
  );
}

/** Equal but for one letter added, dropped, changed or swapped with its neighbour. */
function withinOneSlip(a: string, b: string): boolean {
  if (Math.abs(a.length - b.length) > 1) return false;
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const sameAfter = (skipA: number, skipB: number): boolean => a.slice(at + skipA) === b.slice(at + skipB);
  const swapped = a[at] === b[at + 1] && a[at + 1] === b[at];
  return sameAfter(1, 1) || sameAfter(1, 0) || sameAfter(0, 1) || (swapped && sameAfter(2, 2));
}
