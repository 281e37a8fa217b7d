import { describeUse, type Used } from '../../shared/domain/limits.js';
import type { Step, WrapUpCause } from '../../shared/domain/log.js';
import type { Ending, Run } from './run.js';

export const WRAP_UP =
  'This is your last turn, and tools are off for it. Give your best answer from what you have found so far.';

/** A job without tools has nothing to break off. */
export function mayWrapUp({ spec, tools, conversation }: Run): boolean {
  return spec.wrap_up && tools.size > 0 && !conversation.invocation.wrapUp;
}

export function wrapUpPrompt(cause: WrapUpCause): Step {
  return { type: 'prompt', purpose: 'wrap_up', content: WRAP_UP, cause };
}

export function stoppedBy(cause: WrapUpCause, { spec }: Run, used: Used): Ending {
  const detail =
    cause === 'budget'
      ? 'The budget was about to run out, so the model was asked for its best answer so far.'
      : describeUse(cause, spec.limits, used);
  return { kind: 'end', reason: `limit_${cause}`, detail };
}
