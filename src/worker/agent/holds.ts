import type { RateLimits } from '../../shared/config/config.js';
import type { Hold, HoldResult } from './journal-port.js';
import { failure, GONE, type Outcome, type Run } from './run.js';

export function rateOf({ requests_per_minute, tokens_per_minute, max_concurrent }: RateLimits): RateLimits | undefined {
  return requests_per_minute || tokens_per_minute || max_concurrent
    ? { requests_per_minute, tokens_per_minute, max_concurrent }
    : undefined;
}

/** How the run ends when a call may not be made. */
export function refusedHold(run: Run, refusal: Exclude<HoldResult, Hold>): Outcome {
  if (refusal.kind === 'over_budget') return { kind: 'end', reason: 'limit_budget', detail: refusal.detail };
  if (refusal.kind === 'down')
    return failure({
      code: 'outage',
      message: `${run.provider.name} takes no calls for longer than its outage_seconds.`,
    });
  if (refusal.kind !== 'unbounded') return GONE;
  return {
    kind: 'fault',
    error: { code: 'unbounded_cost', message: run.budgetObstacle?.message ?? 'A budget cannot bound this job.' },
  };
}
