import { givesWayTo } from '../../shared/domain/conversation.js';
import type { TrimEntry } from '../../shared/domain/log.js';
import { jsonBytes } from '../../shared/pricing/input-bound.js';
import type { Run } from './run.js';

/** It does not invite calling the tool again, which may have effects. */
export const TRIMMED = '[You saw this result earlier. It has been removed to make room in the context window.]';
/** Each trim loses the provider's cache, so one should last for many turns. */
const SHARE_KEPT = 0.5;
/** Of a window, for the reply and for the error of the estimate. */
const SHARE_SPARED = 0.1;

/** Before a call. What is still too large is sent all the same: its size is only an estimate. */
export function trimIfDue(run: Run): void {
  const tokens = estimateInput(run);
  const limit = inputLimit(run, run.conversation.sizes.window);
  if (tokens <= limit) return;
  const { entry } = planTrim(run, tokens, limit);
  if (entry.results > 0) trim(run, entry);
}

/** After the context was found full, at `knownWindow` tokens or else at the request's size. False if no trim helps. */
export function trimToFit(run: Run, knownWindow?: number): boolean {
  const tokens = estimateInput(run);
  const window = Math.min(tokens, knownWindow ?? tokens);
  const { entry, tokensLeft } = planTrim(run, tokens, inputLimit(run, window));
  if (tokensLeft >= window) return false;
  trim(run, { ...entry, window });
  return true;
}

function estimateInput({ meter, conversation }: Run): number {
  const { requestBytes, likelyTokens } = meter.bound(conversation);
  const { tokensPerByte, trimmedSinceTurn } = conversation.sizes;
  // Just after a trim, the meter still counts what was removed.
  return Math.max(Math.ceil(requestBytes * tokensPerByte), trimmedSinceTurn ? 0 : likelyTokens);
}

function inputLimit({ spec, modelInfo }: Run, shownWindow = Infinity): number {
  const window = Math.min(modelInfo.contextTokens ?? Infinity, shownWindow);
  const besideReply = Math.max(window - (spec.max_output_tokens ?? 0), window / 2);
  // A listed model says when it is full, so no result need go while the request may still fit.
  const most = Math.min(spec.max_context_tokens ?? Infinity, modelInfo.listedInputTokens ?? Infinity);
  return Math.min(most, window * (1 - SHARE_SPARED), besideReply);
}

/** The oldest results go first. The opening stays, and so do the results that the model has yet to see. */
function planTrim(
  { spec, conversation }: Run,
  tokens: number,
  limit: number,
): { entry: TrimEntry; tokensLeft: number } {
  const { messages, trimmedThrough, sizes } = conversation;
  const start = spec.messages.length + trimmedThrough;
  const lastReply = messages.findLastIndex(({ role }) => role === 'assistant');
  const entry: TrimEntry = {
    type: 'context.trimmed',
    through: trimmedThrough,
    note: TRIMMED,
    results: 0,
    freed_bytes: 0,
  };
  let tokensLeft = tokens;
  for (const message of messages.slice(start, Math.max(start, lastReply))) {
    if (tokensLeft <= limit * SHARE_KEPT) break;
    entry.through++;
    if (!givesWayTo(message, TRIMMED)) continue;
    const bytes = jsonBytes(message.content) - jsonBytes(TRIMMED);
    entry.results++;
    entry.freed_bytes += bytes;
    tokensLeft -= bytes * sizes.tokensPerByte;
  }
  return { entry, tokensLeft };
}

function trim(run: Run, entry: TrimEntry): void {
  run.journal.record(entry);
  run.meter = run.newMeter();
}
