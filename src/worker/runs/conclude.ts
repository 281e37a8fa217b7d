import type { JobError } from '../../shared/domain/job.js';
import { stringifyJson } from '../../shared/domain/json.js';
import { textOf } from '../../shared/domain/messages.js';
import { statusAfter } from '../../shared/domain/status.js';
import { type Ending, failure, type Outcome } from '../agent/run.js';
import { type Claim, specAtWork } from './claim.js';
import type { Services } from './prepare.js';

/** Every row in flight meets the same fault, and one warning tells of them all. */
const QUIET_MS = 10_000;
let lastWarning: { batch?: string; code: string; atMs: number } | undefined;

/** Stores how a run ended. Returns the job's ending, if it has one. */
export async function concludeRun(services: Services, claim: Claim, outcome: Outcome): Promise<Ending | undefined> {
  const { journal, conversation } = claim;
  if (outcome.kind === 'end') return finish(services, claim, outcome);
  if (outcome.kind === 'fault' && !claim.batch) return finish(services, claim, failure(outcome.error));

  if (outcome.kind === 'fault') {
    warnOfPause(services, claim, outcome.error);
    await journal.send('park', { awaits: 'mended', detail: outcome.error.message });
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

function warnOfPause({ log }: Services, { batch }: Claim, { code, message }: JobError): void {
  if (lastWarning?.code === code && lastWarning.batch === batch && Date.now() - lastWarning.atMs < QUIET_MS) return;
  lastWarning = { batch, code, atMs: Date.now() };
  log.warn({ batch, code }, `Pausing a batch: ${message}`);
}

async function finish(
  { histograms, resolver, log }: Services,
  claim: Claim,
  ending: Ending,
): Promise<Ending | undefined> {
  const { lastReply, used } = claim.conversation.invocation;
  const { reason, detail, errorCode, output = lastReply ? textOf(lastReply.message) : null } = ending;
  const stored = { status: statusAfter(reason), stop_reason: reason, detail, error_code: errorCode };
  const [word, turns, cost] = await claim.journal.send('finish', { ending: stored, output: stringifyJson(output) });
  if (word !== 'finished') return undefined;

  const spec = specAtWork(claim);
  histograms.observeJob(resolver.prices.of(spec.model).label, {
    turns: Number(turns),
    costNanos: Number(cost),
    used,
    limits: spec.limits,
    reason,
  });
  if (errorCode) log.info({ job: claim.jobId, batch: claim.batch, code: errorCode, detail }, 'A job failed.');
  return ending;
}
