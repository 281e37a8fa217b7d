import type { JsonObject } from '../../../shared/domain/messages.js';
import { paramsOf } from '../openai-style/request.js';
import type { Call } from '../protocol.js';
import { objectOr, stringOr } from '../untrusted-json.js';

/** The API has nothing like these, and Anthropic's own Chat Completions route ignores them. */
const IGNORED = [
  'frequency_penalty',
  'logit_bias',
  'logprobs',
  'modalities',
  'prediction',
  'presence_penalty',
  'prompt_cache_key',
  'safety_identifier',
  'seed',
  'top_logprobs',
  'user',
  'verbosity',
];
const TIERS = ['auto', 'standard_only'];

/** A job's params, which are in Chat Completions form, as the Messages API names them. */
export function translatedParams(call: Call): JsonObject {
  const given = Object.entries(paramsOf(call)).filter(
    ([name, value]) => value !== null && !IGNORED.includes(name) && !call.refusedFields.has(name),
  );
  const { stop, tool_choice, parallel_tool_calls, reasoning_effort, response_format, ...params } =
    Object.fromEntries(given);
  const stops = [stop].flat().filter((sequence) => stringOr(sequence).trim());
  if (stops.length > 0) params.stop_sequences = stops;
  if (Number(params.temperature) > 1) params.temperature = 1;
  if (!TIERS.includes(stringOr(params.service_tier))) params.service_tier = undefined;
  const { user_id } = objectOr(params.metadata);
  params.metadata = user_id ? { user_id } : undefined;

  const effort = reasoning_effort === 'none' || reasoning_effort === 'minimal' ? 'low' : reasoning_effort;
  if (effort) params.output_config = { effort, ...objectOr(params.output_config) };
  const { schema } = objectOr(objectOr(response_format).json_schema);
  if (schema) params.output_config = { format: { type: 'json_schema', schema }, ...objectOr(params.output_config) };

  if (tool_choice || parallel_tool_calls === false) {
    const choice = toolChoiceOf(tool_choice ?? 'auto');
    const isSerial = parallel_tool_calls === false && choice.type !== 'none';
    params.tool_choice = isSerial ? { ...choice, disable_parallel_tool_use: true } : choice;
  }
  return params;
}

function toolChoiceOf(choice: unknown): JsonObject {
  if (typeof choice === 'string') return { type: choice === 'required' ? 'any' : choice };
  const { name } = objectOr(objectOr(choice).function);
  return name ? { type: 'tool', name } : objectOr(choice);
}
