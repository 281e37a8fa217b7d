import { callModel } from './call-model.js';
import { nextStep } from './next-step.js';
import { blameModel, HAND_ON, type Outcome, type Run } from './run.js';
import { runTools } from './run-tools.js';

/** Takes a job from wherever its log left it to its end, or to the point where it has to wait. */
export async function runAgent(run: Run): Promise<Outcome> {
  for (;;) {
    const step = nextStep(run);
    if (step.kind === 'end') return step;
    if (step.kind === 'say') {
      run.journal.record(step.prompt);
      continue;
    }
    if (run.handOn.aborted) return HAND_ON;
    const outcome = step.kind === 'call_model' ? await callModel(run) : await runTools(run);
    if (outcome) return step.kind === 'call_model' ? blameModel(outcome) : outcome;
  }
}
