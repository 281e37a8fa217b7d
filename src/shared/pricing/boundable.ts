import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.js';
import type { Obstacle } from '../domain/batch-plan.js';
import type { JobSpec } from '../domain/job-request.js';
import { stringifyJson } from '../domain/json.js';
import type { JsonObject } from '../domain/messages.js';
import { ratesOf, splitModel } from './prices.js';
import { type Seller, sellerOf } from './sellers.js';
import { surchargeOf, valueAt } from './surcharges.js';
import { AUTO_TIER, TIER_HEADER, tierFactorsOf, tierInHeaders } from './tiers.js';

/** Known to add nothing to the bill beyond the tokens of the request and of the capped reply. */
const FREE_PARAMS = new Set([
  'frequency_penalty',
  'logit_bias',
  'logprobs',
  'metadata',
  'min_p',
  'parallel_tool_calls',
  'presence_penalty',
  'prompt_cache_key',
  'reasoning.context',
  'reasoning.effort',
  'reasoning.enabled',
  'reasoning.exclude',
  'reasoning.generate_summary',
  'reasoning.max_tokens',
  'reasoning.summary',
  'reasoning_effort',
  'repetition_penalty',
  'response_format',
  'safety_identifier',
  'seed',
  'stop',
  'temperature',
  'text',
  'tool_choice',
  'top_k',
  'top_logprobs',
  'top_p',
  'user',
  'verbosity',
]);
/** The Messages API counts thinking towards the cap. */
const FREE_OVER_MESSAGES = ['thinking', 'output_config'];
/** Params that add nothing at these values only. */
const FREE_VALUES = new Map<string, unknown[]>([
  ['service_tier', ['flex', 'default', 'auto']],
  ['modalities', [['text']]],
  ['reasoning', [null]],
  ['reasoning.mode', ['standard', null]],
]);
/** They bring fees, hidden input or output past the cap, whoever sets them. A pattern picks the values that do. */
const UNBOUNDED_PARAMS: [param: string, values?: RegExp][] = [
  ['reasoning.mode', /^(?!"standard"$)/],
  ['reasoning.experimental'],
  ['best_of', /^(?!1$)/],
  ['n_predict'],
  ['prediction'],
  ['prompt'],
  ['audio'],
  ['modalities', /audio|image/],
  ['web_search_options'],
  ['search_parameters', /^(?!.*"mode":"off")/],
  ['enable_search'],
  ['plugins', /"(web|file-parser)"/],
  ['preset'],
  ['mcp_servers'],
  ['data_sources'],
  ['context_management', /"compact_/],
];
const BOUNDED_PARTS = ['text', 'refusal', 'image_url'];
/** They search or run tools at the provider, for fees and tokens that no request bounds. */
const UNBOUNDED_MODELS = /-search-(preview|api)|-deep-research|:online\b|(^|\/)sonar/;

/** Why no budget could bound this job's calls, if so. */
export function whyUnbounded(spec: JobSpec, config: Config): Obstacle | undefined {
  const { provider, name } = splitModel(spec.model, config);
  const seller = sellerOf(provider, config);
  if (UNBOUNDED_MODELS.test(name) || seller.unboundedModels?.test(name)) {
    return {
      param: 'model',
      message: `${spec.model} searches or runs tools at the provider, at a cost with no bound, so it is refused under a budget. Use a plain model with a search tool.`,
    };
  }
  const usesTable = seller.tableId !== undefined && !ratesOf(config.models.get(`${provider}:${name}`));
  return (
    unboundedParam(spec.params) ??
    unlistedParam(spec.params, config, config.providers.get(provider)?.api === 'messages' ? FREE_OVER_MESSAGES : []) ??
    (usesTable ? unknownRate(spec, seller, tierInHeaders(provider, config)) : undefined) ??
    unboundedMedia(spec)
  );
}

function unboundedParam(params: JsonObject): Obstacle | undefined {
  const [name] =
    UNBOUNDED_PARAMS.find(([param, values]) => {
      const value = valueAt(params, param);
      return value && (values?.test(stringifyJson(value)) ?? true);
    }) ?? [];
  if (!name) return undefined;
  return {
    param: `params.${name}`,
    message: `What params.${name} adds to the bill has no bound, so it is refused under a budget. Remove it.`,
  };
}

function unlistedParam(params: JsonObject, config: Config, alsoFree: string[]): Obstacle | undefined {
  // Some of the keys of `reasoning` are free and some are not.
  const names = Object.keys(params).flatMap((name) =>
    name === 'reasoning' && params[name] ? Object.keys(params[name]).map((key) => `${name}.${key}`) : name,
  );
  const unlisted = names.find(
    (name) =>
      !FREE_PARAMS.has(name) &&
      !alsoFree.includes(name) &&
      !FREE_VALUES.get(name)?.some((free) => isDeepStrictEqual(free, valueAt(params, name))),
  );
  if (!unlisted || isConfigured(params, config)) return undefined;
  return {
    param: `params.${unlisted}`,
    message: `params.${unlisted} may add to the bill, so it is refused under a budget. Remove it, or set it on an agent in the configuration.`,
  };
}

/** For a model that the price table prices. */
function unknownRate(spec: JobSpec, seller: Seller, headerTier: string | null): Obstacle | undefined {
  const tiers = tierFactorsOf(seller);
  const refusal = (param: string, what = param): Obstacle => ({
    param,
    message: `No price is known for ${spec.model} with this ${what}, so it is refused under a budget. Remove it, or give the model a price of its own under models in stipend.yaml.`,
  });
  if (headerTier === AUTO_TIER || (headerTier && !tiers.has(headerTier))) {
    return refusal('model', `${TIER_HEADER} in its provider's headers`);
  }
  if (!tiers.has(String(spec.params.service_tier ?? AUTO_TIER))) return refusal('params.service_tier');
  const { unpriced } = surchargeOf(spec);
  if (!unpriced) return undefined;
  return valueAt(spec.params, unpriced) ? refusal(`params.${unpriced}`) : refusal('messages', unpriced);
}

function unboundedMedia({ messages }: JobSpec): Obstacle | undefined {
  const parts = messages.flatMap((message) => (Array.isArray(message.content) ? message.content : []));
  const media =
    parts.map(kindOf).find((kind) => !BOUNDED_PARTS.includes(kind)) ??
    (messages.some((message) => message.audio) && 'audio');
  if (!media) return undefined;
  return {
    param: 'messages',
    message: `The cost of "${media}" content has no bound, so it is refused under a budget. Send text or images.`,
  };
}

export function describeUnpriced(model: string, fullName: string): Obstacle {
  return {
    param: 'model',
    message: `No price is known for ${model}, so a budget in dollars cannot bound it. Add models: { "${fullName}": { input_usd_per_mtok: …, output_usd_per_mtok: … } } to stipend.yaml, or give the budget in tokens.`,
  };
}

/** Some providers take a document or a video in place of an image. */
function kindOf(part: JsonObject): string {
  const address = (part.image_url as JsonObject | undefined)?.url ?? part.image_url;
  return /^data:((?!image\/)[^;,]{1,80})/i.exec(String(address))?.[1] ?? String(part.type);
}

/** Servers have params of their own. Whoever writes the configuration answers for those that Stipend does not know. */
function isConfigured(params: JsonObject, config: Config): boolean {
  return [config.defaults, ...config.agents.values()].some((fields) => isDeepStrictEqual(fields.params, params));
}
