import type { TokenUsage } from '../../shared/domain/job.js';
import type { JsonObject } from '../../shared/domain/messages.js';
import type { Billing } from '../agent/model-port.js';
import { objectOr, stringOr } from './protocol.js';

const XAI_TICKS_PER_USD = 1e10;
/** No call comes near this. A larger figure is garbage, and would not fit the ledger's integers. */
const MAX_CREDIBLE_TOKENS = 1e9;
const MAX_CREDIBLE_USD = 1e6;

/** Reads the bill from a reply of either API, under the names that providers give its parts. */
export function billingOf(body: JsonObject): Billing {
  const usage = objectOr(body.usage);
  return {
    usage: tokensOf(usage),
    reportedCostUsd: costOf(usage) ?? usd(objectOr(body.cost).usd) ?? null,
    serviceTier: stringOr(body.service_tier ?? usage.service_tier) || null,
  };
}

function tokensOf(usage: JsonObject): TokenUsage | null {
  const input = count(usage.prompt_tokens ?? usage.input_tokens);
  const completion = count(usage.completion_tokens ?? usage.output_tokens);
  const total = count(usage.total_tokens);
  if (input === undefined || (completion ?? total) === undefined) return null;
  // Some providers count reasoning in the total only.
  const output = Math.max(completion ?? 0, (total ?? 0) - input);
  if (input + output === 0) return null;

  const details = objectOr(usage.prompt_tokens_details ?? usage.input_tokens_details);
  const read =
    details.cached_tokens ||
    usage.prompt_cache_hit_tokens ||
    usage.cache_read_input_tokens ||
    usage.num_cached_tokens ||
    usage.cached_tokens;
  const written = details.cache_write_tokens || usage.cache_creation_input_tokens;
  // Either can exceed the prompt, and the same tokens can be reported as both.
  const cached = Math.min(count(read) ?? 0, input);
  return { input, cached, cache_write: Math.min(count(written) ?? 0, input - cached), output };
}

function costOf(usage: JsonObject): number | undefined {
  if (typeof usage.cost_in_usd_ticks === 'number') return usd(usage.cost_in_usd_ticks / XAI_TICKS_PER_USD);
  const cost = usd(usage.cost) ?? usd(objectOr(usage.cost).total_cost);
  // With the user's own upstream key, OpenRouter's `cost` is only its fee.
  return usage.is_byok ? (cost ?? 0) + (usd(objectOr(usage.cost_details).upstream_inference_cost) ?? 0) : cost;
}

function count(value: unknown): number | undefined {
  return typeof value === 'number' && value >= 0 && value <= MAX_CREDIBLE_TOKENS ? Math.ceil(value) : undefined;
}

function usd(value: unknown): number | undefined {
  return typeof value === 'number' && value >= 0 && value <= MAX_CREDIBLE_USD ? value : undefined;
}
