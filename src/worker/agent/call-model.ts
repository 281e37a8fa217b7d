import type { PaidCall } from '../../shared/domain/log.js';
import { NANOS_PER_USD, type Nanos, roundUp, toUsd } from '../../shared/domain/money.js';
import { DEFAULT_OUTPUT_CAP, type InputBound, jsonBytes, LEAST_OUTPUT_CAP } from '../../shared/pricing/input-bound.js';
import { serviceTier } from '../../shared/pricing/worst-case.js';
import { afterFailure } from './after-failure.js';
import { describeReply } from './describe-reply.js';
import { contextFull, wasPromptCut } from './full-context.js';
import { rateOf, refusedHold } from './holds.js';
import type { Hold, HoldRequest, HoldResult } from './journal-port.js';
import type { ModelFailure, ModelReply, ModelRequest } from './model-port.js';
import type { Outcome, Run } from './run.js';

/** Makes at most one call. Returns nothing when the loop can go on. */
export async function callModel(run: Run): Promise<Outcome | undefined> {
  const input = run.meter.bound(run.conversation);
  // Hold first: a worker that dies during the request may still be billed for it.
  const hold = await holdWorstCase(run, input);
  if (hold.kind !== 'held') return refusedHold(run, hold);

  const cap = hold.cap === null ? null : Math.min(hold.cap, fullCap(run));
  const params = run.modelInfo.paramsAtPrice(run.spec.params, cap === null ? null : input.tokens);
  const result = await run.model.call(requestFor(run, cap, params), run.signal, run.onText);
  const cost = settle(run, hold, result);
  if (result.kind === 'failure') return afterFailure(run, result, cap);

  run.toolTries = 0;
  const paid = {
    usage: result.usage,
    counted: result.usage ?? { input: input.likelyTokens, output: Math.ceil(jsonBytes(result.message) / 4) },
    cost_usd: cost === null ? null : toUsd(cost),
    request_bytes: input.requestBytes,
  };
  return recordReply(run, result, paid, cap);
}

/** Only a reply to the whole input, with all the room that the job allows, is a turn. */
function recordReply(run: Run, reply: ModelReply, paid: PaidCall, cap: number | null): Outcome | undefined {
  const { finish } = reply;
  const cutEarly = finish === 'length' && cap !== null && cap < fullCap(run);
  const hadNoMoreRoom = finish === 'length' && !cutEarly && run.conversation.invocation.loweredCap?.for_context;
  const promptWasCut = wasPromptCut(run, paid);
  if (finish === 'context_full' || hadNoMoreRoom || promptWasCut) {
    run.journal.record({ type: 'model.context_full', ...paid });
    return contextFull(run, paid, promptWasCut);
  }
  if (cutEarly) run.journal.record({ type: 'model.cut', cap, ...paid });
  else run.journal.record({ type: 'model.reply', ...describeReply(run, reply), finish, ...paid });
  return undefined;
}

function fullCap({ spec, modelInfo, conversation }: Run): number {
  const wanted = spec.max_output_tokens ?? modelInfo.maxOutputTokens ?? DEFAULT_OUTPUT_CAP;
  return Math.min(wanted, conversation.invocation.loweredCap?.cap ?? wanted);
}

function requestFor({ spec, conversation, tools }: Run, cap: number | null, params = spec.params): ModelRequest {
  return {
    instructions: spec.instructions,
    messages: conversation.messages,
    tools: Array.from(tools.values(), (tool) => tool.definition),
    toolsOff: conversation.invocation.wrappingUp,
    outputSchema: spec.output_schema,
    params,
    maxOutputTokens: cap,
  };
}

async function holdWorstCase(run: Run, input: InputBound): Promise<HoldResult> {
  const hold = await run.journal.hold(worstCase(run, input, run.provider.config.api === 'responses'), true);
  if (hold.kind !== 'count') return hold;
  const exact = await run.model.countInput(requestFor(run, null), run.signal);
  return run.journal.hold(worstCase(run, { ...input, tokens: exact ?? input.tokens }, false), true);
}

function worstCase(run: Run, input: InputBound, canCount: boolean): HoldRequest {
  const { price, uncappedTokens } = run.modelInfo;
  const dearest = price?.dearest(input.tokens, serviceTier(run.spec));
  const cap = Math.max(fullCap(run), LEAST_OUTPUT_CAP);
  return {
    is_model: true,
    input_usd: dearest ? dearest.inputNanos + roundUp(uncappedTokens * dearest.nanosPerOutputToken) : 0,
    input_tokens: input.tokens + uncappedTokens,
    likely_tokens: input.likelyTokens,
    usd_per_output_token: dearest?.nanosPerOutputToken ?? 0,
    cap,
    least_cap: Math.min(cap, Math.max(LEAST_OUTPUT_CAP, 2 * (run.conversation.invocation.cutAt ?? 0))),
    cap_is_set: run.spec.max_output_tokens !== null,
    can_count: canCount,
    unpriced: !price,
    unbounded: run.budgetObstacle?.unbounded ?? false,
    throttle: `provider:${run.provider.name}`,
    rate: rateOf(run.provider.config),
  };
}

/** Returns the call's cost, or null where it is unknown. */
function settle(run: Run, hold: Hold, result: ModelReply | ModelFailure): Nanos | null {
  const replied = result.kind === 'reply' ? `provider:${run.provider.name}` : undefined;
  const { usage } = result;
  if (!usage) {
    const mayBeBilled = result.kind === 'reply' || result.mayBeBilled;
    run.journal.settle({ hold: hold.id, unconfirmed: mayBeBilled || undefined, replied });
    return null;
  }
  const { price } = run.modelInfo;
  const priced = price?.cost(usage, result.serviceTier, serviceTier(run.spec)) ?? 0;
  const cost = Math.max(priced, roundUp((result.reportedCostUsd ?? 0) * NANOS_PER_USD));
  const tokens = usage.input + usage.output;
  run.journal.settle({
    hold: hold.id,
    used: { input: usage.input, cached: usage.cached, output: usage.output, cost },
    replied,
  });
  if (hold.cap !== null && ((price && cost > hold.usd) || tokens > hold.tokens)) {
    run.onOverrun({ usd: toUsd(cost), tokens }, { usd: toUsd(hold.usd), tokens: hold.tokens });
  }
  return price ? cost : null;
}
