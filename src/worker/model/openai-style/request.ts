import type { ProviderConfig } from '../../../shared/config/config.js';
import type { JsonObject } from '../../../shared/domain/messages.js';
import type { Call } from '../protocol.js';
import { objectOr } from '../untrusted-json.js';

/** Params that ask for nothing that a job's result would show. */
const HINTS = ['seed', 'prediction', 'logprobs', 'top_logprobs', 'prompt_cache_key'];

export function bearerHeaders({ api_key }: ProviderConfig): Record<string, string> {
  return api_key ? { authorization: `Bearer ${api_key}` } : {};
}

/** The request's `params`, with those about tools made to agree with the tools on offer. */
export function paramsOf({ request, refusedFields }: Call): JsonObject {
  const params = { ...request.params };
  for (const name of spareParams(params)) if (refusedFields.has(name)) params[name] = undefined;
  if (request.tools.length > 0) return request.toolsOff ? { ...params, tool_choice: 'none' } : params;
  const { tool_choice, parallel_tool_calls, ...rest } = params;
  return rest;
}

/** A server that does not know of tiers has only the standard one. */
export function spareParams(params: JsonObject): string[] {
  const hints = HINTS.filter((name) => params[name] !== undefined);
  if (objectOr(params.prompt_cache_options).mode) hints.push('prompt_cache_options', 'prompt_cache_breakpoint');
  return params.service_tier === 'default' ? [...hints, 'service_tier'] : hints;
}
