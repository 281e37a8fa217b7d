import type { Outcome } from '../agent/run.js';
import type { Claim } from './claim.js';

/** Hands the job to its next model, if it has one and this one is to blame. False if the outcome stands. */
export function fallBack({ specs, conversation, journal, batch }: Claim, outcome: Outcome): boolean {
  if (!('blamesModel' in outcome)) return false;
  const detail = outcome.kind === 'fault' ? outcome.error.message : outcome.detail;
  const choice = conversation.invocation.choice + 1;
  const next = specs[choice];
  if (next) journal.record({ type: 'model.switched', choice, model: next.model, detail });
  // Its batch pauses. Mending any one of the models must be enough, so the job will try them all again.
  else if (batch && outcome.kind === 'fault' && choice > 1)
    journal.record({ type: 'model.switched', choice: 0, model: specs[0].model, detail });
  return next !== undefined;
}
