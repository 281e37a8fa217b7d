import { textOf } from '../../shared/domain/messages.js';
import { allowsModel } from '../../shared/domain/model-choice.js';
import type { Backend } from '../../shared/work/backend.js';
import { readWholeJobs } from '../../shared/work/read/read-jobs.js';
import { readLog } from '../../shared/work/read/read-logs.js';
import { answerToOpening, hasAnswer, questionOf } from '../../shared/work/reusable.js';
import type { Claim } from './claim.js';
import { persistently } from './persistently.js';

/** Gives a new row the earlier row's answer as its reply. Should that row have changed or gone, this one runs. */
export async function reuseAnswer(backend: Backend, { specs: [spec], conversation, journal }: Claim): Promise<void> {
  const { reuse } = spec;
  if (!reuse || conversation.messages.length > spec.messages.length) return;
  const [earlier] = await persistently(() => readWholeJobs(backend, [reuse]));
  if (!earlier || !hasAnswer(earlier) || questionOf(earlier.spec) !== questionOf(spec)) return;
  const answer = answerToOpening(await persistently(() => readLog(backend, earlier.record)));
  if (!answer || !allowsModel(spec, answer.model ?? spec.model)) return;
  journal.record({
    type: 'model.reply',
    reused_from: reuse,
    model: answer.model ?? spec.model,
    turn: 1,
    // Its reasoning belongs to turns that this job does not have.
    message: { role: 'assistant', content: textOf(answer.message) },
    finish: 'stop',
    usage: null,
    cost_usd: 0,
    request_bytes: 0,
  });
}
