import { stringifyJson } from '../../shared/domain/json.js';
import { outputOfReply } from '../../shared/domain/output.js';
import { matchesExpected } from '../../shared/domain/score.js';
import { statusAfter } from '../../shared/domain/status.js';
import { type Ending, failure, type Outcome } from '../agent/run.js';
import { type Claim, specAtWork } from './claim.js';
import type { RunServices } from './prepare.js';
import { warnOfRows } from './warn-of-rows.js';

/** Stores how a run ended. Returns the job's ending, if it has one. */
export async function concludeRun(services: RunServices, claim: Claim, outcome: Outcome): Promise<Ending | undefined> {
  const { journal, conversation } = claim;
  if (outcome.kind === 'end') return finish(services, claim, outcome);
  if (outcome.kind === 'fault' && !claim.batch) return finish(services, claim, failure(outcome.error));

  if (outcome.kind === 'fault') {
    const { code, message } = outcome.error;
    warnOfRows(services.log, { batch: claim.batch, code }, `Pausing a batch: ${message}`);
    await journal.send('park', { awaits: 'mended', detail: message });
  } else if (outcome.kind === 'park') {
    const pending = conversation.pending();
    await journal.send('park', {
      awaits: outcome.awaits,
      detail: outcome.detail,
      pending: pending.length > 0 ? stringifyJson(pending) : undefined,
    });
  } else {
    // A run that has lost its job may still know what its last call cost.
    await journal.save();
  }
  return undefined;
}

async function finish(
  { telemetry, resolver, log }: RunServices,
  claim: Claim,
  ending: Ending,
): Promise<Ending | undefined> {
  const { lastReply, used } = claim.conversation.invocation;
  const { reason, detail, errorCode, output = lastReply ? outputOfReply(lastReply.message) : null } = ending;
  const matched = reason === 'end_turn' ? matchesExpected(claim.specs[0], output) : undefined;
  const stored = {
    status: statusAfter(reason),
    stop_reason: reason,
    detail,
    error_code: errorCode,
    matched: matched === undefined ? undefined : Number(matched),
  };
  const [word, turns, cost] = await claim.journal.send('finish', { ending: stored, output: stringifyJson(output) });
  if (word !== 'finished') return undefined;

  const spec = specAtWork(claim);
  telemetry.jobEnded({
    label: resolver.prices.of(spec.model).label,
    turns: Number(turns),
    costNanos: Number(cost),
    used,
    limits: spec.limits,
    reason,
  });
  if (errorCode) log.info({ job: claim.jobId, batch: claim.batch, code: errorCode, detail }, 'A job failed.');
  return ending;
}
