import type { HeldCall } from '../../shared/domain/calls.js';
import type { PaidCall, ReturnedEntry } from '../../shared/domain/log.js';
import { type Nanos, roundUp, toUsd } from '../../shared/domain/money.js';
import { HIGHEST_OUTPUT_CAP, type InputBound, jsonBytes, LEAST_OUTPUT_CAP } from '../../shared/pricing/input-bound.js';
import { serviceTier } from '../../shared/pricing/worst-case.js';
import { afterFailure } from './after-failure.js';
import { billOf, tierName } from './bill.js';
import { describeReply } from './describe-reply.js';
import { contextFull, wasPromptCut } from './full-context.js';
import { rateOf, refusedHold } from './holds.js';
import type { Hold, HoldResult } from './journal-port.js';
import type { Deferral, ModelFailure, ModelReply, ModelRequest } from './model-port.js';
import { GONE, type Outcome, type Run } from './run.js';
import { trimIfDue, trimToFit } from './trim-context.js';
import { mayWrapUp, wrapUpPrompt } from './wrap-up.js';

/** Few jobs use all the turns that they may. */
const MOST_GUESSED_TURNS = 10;

/** Makes at most one call. Returns nothing when the loop can go on. */
export async function callModel(run: Run): Promise<Outcome | undefined> {
  const { returned } = run.conversation.invocation;
  if (returned && run.deferral) return readReturned(run, run.deferral, returned);
  trimIfDue(run);
  const input = run.meter.bound(run.conversation);
  // Hold first: a worker that dies during the request may still be billed for it.
  let hold = await run.journal.hold(worstCase(run, input, run.provider.config.api !== 'chat'), true);
  if (hold.kind === 'count') hold = await holdCounted(run, input);
  if (hold.kind === 'wrap_up') return void run.journal.record(wrapUpPrompt('budget'));
  if (hold.kind !== 'held') return refusedHold(run, hold);

  const cap = hold.cap === null ? null : Math.min(hold.cap, fullCap(run));
  const params = run.modelInfo.paramsAtPrice(run.spec.params, cap === null ? null : input.tokens);
  if (run.deferral) return defer(run, run.deferral, hold, requestFor(run, cap, params), input);
  // A cancelled call would be charged its whole hold, so one that costs money is left to end and bring its usage.
  const signal = hold.usd > 0 ? run.cutOff : run.signal;
  const result = await run.model.call(requestFor(run, cap, params), signal, run.onText, run.handOn);
  const cutAt = result.kind === 'reply' ? ownCut(run, result, cap) : undefined;
  const cost = settle(run, hold, result, cutAt !== undefined);
  return result.kind === 'failure' ? afterFailure(run, result, cap) : takeReply(run, result, input, cost, cutAt);
}

async function defer(
  run: Run,
  deferral: Deferral,
  hold: Hold,
  request: ModelRequest,
  input: InputBound,
): Promise<Outcome> {
  await deferral.store(hold.id, request, input.likelyTokens);
  await run.journal.defer(
    hold.id,
    `Waiting for a round of ${run.provider.name}'s batch API, which can take up to a day.`,
  );
  return GONE;
}

/** It was booked when it came back. */
function readReturned(
  run: Run,
  deferral: Deferral,
  { answer, cap, cost }: ReturnedEntry,
): Promise<Outcome | undefined> {
  const result = deferral.read(answer, requestFor(run, cap));
  if (result.kind === 'reply')
    return takeReply(run, result, run.meter.bound(run.conversation), cost, ownCut(run, result, cap));
  run.journal.record({ type: 'model.failed', message: result.error.message });
  return afterFailure(run, result, cap);
}

async function takeReply(
  run: Run,
  result: ModelReply,
  input: InputBound,
  cost: Nanos | null,
  cutAt: number | undefined,
): Promise<Outcome | undefined> {
  await run.turnToCheck();
  run.toolTries = 0;
  if (result.usage?.input && !run.conversation.measured) run.onFirstInput(result.usage.input);
  const paid = {
    model: run.modelName,
    usage: result.usage,
    counted: result.usage ? undefined : { input: input.likelyTokens, output: Math.ceil(jsonBytes(result.message) / 4) },
    cost_usd: cost === null ? null : toUsd(cost),
    request_bytes: input.requestBytes,
  };
  return recordReply(run, result, paid, cutAt);
}

/** The cap, if it was Stipend's own and it cut this reply. */
function ownCut(run: Run, { finish, usage }: ModelReply, cap: number | null): number | undefined {
  if (finish !== 'length' || cap === null || cap >= fullCap(run)) return undefined;
  // A reply that ends well short of a raised cap has met the model's own maximum.
  const hadRoomLeft = run.conversation.invocation.cutAt !== undefined && usage && usage.output < 0.9 * cap;
  return hadRoomLeft ? undefined : cap;
}

/** Only a reply to the whole input, with all the room that the job allows, is a turn. */
function recordReply(run: Run, reply: ModelReply, paid: PaidCall, cutAt: number | undefined): Outcome | undefined {
  const { finish } = reply;
  const hadNoMoreRoom = finish === 'length' && !cutAt && run.conversation.invocation.loweredCap?.for_context;
  const promptWasCut = wasPromptCut(run, paid);
  if (finish === 'context_full' || hadNoMoreRoom || promptWasCut) {
    run.journal.record({ type: 'model.context_full', ...paid });
    const window = promptWasCut ? paid.usage?.input : undefined;
    return trimToFit(run, window) ? undefined : contextFull(run, paid, promptWasCut);
  }
  if (cutAt) run.journal.record({ type: 'model.cut', cap: cutAt, ...paid });
  else run.journal.record(describeReply(run, reply, finish, paid));
  return undefined;
}

function fullCap({ spec, modelInfo, conversation }: Run): number {
  const wanted = spec.max_output_tokens ?? modelInfo.maxOutputTokens ?? HIGHEST_OUTPUT_CAP;
  return Math.min(wanted, conversation.invocation.loweredCap?.cap ?? wanted);
}

function requestFor(
  { spec, conversation, toolDefinitions }: Run,
  cap: number | null,
  params = spec.params,
): ModelRequest {
  return {
    instructions: spec.instructions,
    messages: conversation.messages,
    tools: toolDefinitions,
    toolsOff: conversation.invocation.wrapUp !== undefined,
    outputSchema: spec.output_schema,
    params,
    maxOutputTokens: cap,
    wasTrimmed: conversation.sizes.trimmedSinceTurn,
  };
}

/** The provider's own count of the input may leave room for a larger cap. */
async function holdCounted(run: Run, input: InputBound): Promise<HoldResult> {
  const exact = await run.model.countInput(requestFor(run, null), run.signal);
  return run.journal.hold(worstCase(run, { ...input, tokens: exact ?? input.tokens }, false), true);
}

function worstCase(run: Run, input: InputBound, canCount: boolean): HeldCall {
  const { spec, conversation } = run;
  const { price, uncappedTokens, maxOutputTokens } = run.modelInfo;
  const { cutAt, used, switchedAfterTurn } = conversation.invocation;
  // A model that has just taken over has no turn to go by.
  const growth = switchedAfterTurn === used.turns ? 0 : input.tokens - (conversation.sizes.lastTurnInput ?? 0);
  const dearest = price?.dearest(input.tokens, serviceTier(run.spec));
  const cap = Math.max(fullCap(run), LEAST_OUTPUT_CAP);
  return {
    is_model: true,
    item: spec.model,
    tier: tierName(serviceTier(spec).name),
    input_usd: dearest ? dearest.inputNanos + roundUp(uncappedTokens * dearest.nanosPerOutputToken) : 0,
    input_tokens: input.tokens + uncappedTokens,
    likely_tokens: input.likelyTokens,
    usd_per_output_token: dearest?.nanosPerOutputToken ?? 0,
    cap,
    least_cap: Math.min(cap, Math.max(LEAST_OUTPUT_CAP, 2 * (cutAt ?? 0))),
    cap_is_set: spec.max_output_tokens !== null || undefined,
    learns: !(spec.max_output_tokens ?? maxOutputTokens) || undefined,
    cut_at: cutAt,
    turns: run.tools.size === 0 ? 1 : Math.min(spec.limits.turns ?? MOST_GUESSED_TURNS, MOST_GUESSED_TURNS),
    // The next turn is taken to add half as much again as the last one did.
    wrap_up_growth: used.turns > 0 && mayWrapUp(run) ? Math.ceil(1.5 * Math.max(0, growth)) : undefined,
    can_count: canCount || undefined,
    label: spec.fallback_models?.length ? run.modelInfo.label : undefined,
    is_deferred: run.deferral && true,
    patience_ms: run.hasFallback && !run.deferral ? run.provider.config.outage_seconds * 1000 : undefined,
    unpriced: !price || undefined,
    unbounded: run.budgetObstacle?.unbounded || undefined,
    throttle: `provider:${run.provider.name}`,
    rate: rateOf(run.provider.config),
  };
}

/** It is booked by the run's next script. Returns the call's cost, or null where it is unknown. */
function settle(run: Run, hold: Hold, result: ModelReply | ModelFailure, wasCut: boolean): Nanos | null {
  const mayBeBilled = result.kind === 'reply' || result.mayBeBilled;
  const { settlement, cost } = billOf(hold.id, result, mayBeBilled, run.modelInfo.price, serviceTier(run.spec));
  if (result.kind === 'reply') settlement.replied = `provider:${run.provider.name}`;
  if (wasCut) settlement.was_cut = true;
  run.journal.settle(settlement);

  const { used } = settlement;
  const tokens = used ? used.input + used.output : 0;
  if (used && hold.cap !== null && ((cost ?? 0) > hold.usd || tokens > hold.tokens)) {
    run.onOverrun({ usd: toUsd(used.cost), tokens }, { usd: toUsd(hold.usd), tokens: hold.tokens });
  }
  return cost;
}
