import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.js';
import type { JobSpec } from '../domain/job-request.js';
import type { JsonObject } from '../domain/messages.js';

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
  'reasoning',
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
/** Params that add nothing at these values only. */
const FREE_VALUES = new Map<string, unknown[]>([
  ['service_tier', ['flex', 'default', 'auto']],
  ['modalities', [['text']]],
]);
const BOUNDED_PARTS = ['text', 'refusal', 'image_url'];
/** They search or run tools at the provider, for fees and tokens that no request bounds. */
const WORKS_ON_ITS_OWN =
  /-search-(preview|api)|-deep-research|^(xai|openrouter):.*-multi-agent|:online\b|[:/]sonar|^groq:.*compound/;

export interface Obstacle {
  param: string;
  message: string;
}

/** Why no budget could bound this job's calls, if so. */
export function whyUnbounded({ model, params, messages }: JobSpec, config: Config): Obstacle | undefined {
  if (WORKS_ON_ITS_OWN.test(model)) {
    return {
      param: 'model',
      message: `${model} searches or runs tools at the provider, at a cost with no bound, so it is refused under a budget. Use a plain model with a search tool.`,
    };
  }
  const unlisted = Object.keys(params).find(
    (name) => !FREE_PARAMS.has(name) && !FREE_VALUES.get(name)?.some((value) => isDeepStrictEqual(value, params[name])),
  );
  if (unlisted && !isConfigured(params, config)) {
    return {
      param: `params.${unlisted}`,
      message: `params.${unlisted} may add to the bill, so it is refused under a budget. Remove it, or set it on an agent in the configuration.`,
    };
  }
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

/** Whoever writes the configuration also sets the prices, and answers for its params. */
function isConfigured(params: JsonObject, config: Config): boolean {
  return [config.defaults, ...config.agents.values()].some((fields) => isDeepStrictEqual(fields.params, params));
}
