import { LIMIT_KEYS } from '../../shared/domain/limits.js';
import type { JsonObject } from '../../shared/domain/messages.js';
import { invalid } from '../../shared/domain/refusal.js';

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

const REPLY_CAP = 'max_output_tokens';
const USD_BUDGET = 'budget: {"usd": …}';

/** Names that would bound a job if they were spelt rightly, in lower case without punctuation, and what to write. */
const BOUNDS: [string, string][] = [
  ['maxturns', 'max_turns'],
  ['limits', 'limits'],
  ['budget', 'budget'],
  ...['maxtokens', 'maxoutputtokens', 'maxcompletiontokens', 'maxnewtokens'].map(meaning(REPLY_CAP)),
  ...['maxsteps', 'maxiterations', 'turnlimit', 'limitturns', 'limitsturns'].map(meaning('max_turns')),
  ...['budgetusd', 'usdbudget', 'maxbudget', 'maxbudgetusd', 'jobbudget', 'maxcostusd'].map(meaning(USD_BUDGET)),
  ...['budgettokens', 'tokenbudget'].map(meaning('budget: {"tokens": …}')),
  ['tokenlimit', 'limits: {"total_tokens": …}'],
  ...LIMIT_KEYS.map((key) => meaning(`limits: {"${key}": …}`)(`max${key.replace('_', '')}`)),
];

/** One letter away from a bound, yet words in their own right. */
const ORDINARY_WORDS = new Set(['budge', 'budged', 'budges']);

function meaning(fix: string): (name: string) => [string, string] {
  return (name) => [name, fix];
}

/** A misspelt bound that passed as data would let the job run without it. */
export function refuseMisspeltBound(name: string, replyCapName = REPLY_CAP): void {
  if (name.length > 30) return;
  const letters = name.toLowerCase().replace(/[\s_.-]/g, '');
  const fix = BOUNDS.find(([bound]) => withinOneSlip(letters, bound))?.[1];
  if (fix === undefined || ORDINARY_WORDS.has(letters)) return;
  throw invalid(
    name,
    `${name} looks like a limit or budget, but would bound nothing. Write ${fix === REPLY_CAP ? replyCapName : fix}; if it is data, rename it or put it in metadata.`,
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
