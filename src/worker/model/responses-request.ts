import {
  type AssistantMessage,
  type FunctionTool,
  type JsonObject,
  type Message,
  RESPONSE_ITEMS,
  textOf,
} from '../../shared/domain/messages.js';
import type { ModelRequest } from '../agent/model-port.js';
import { instructionsOf, isObject, objectOr, objectsIn, paramsOf } from './protocol.js';

const MIN_OUTPUT_CAP = 16;
/** These answer 400 when asked for encrypted reasoning. */
const NEVER_REASONS = /gpt-[34]/;
const CHAT_ONLY_PARAMS = [
  'stop',
  'seed',
  'frequency_penalty',
  'presence_penalty',
  'logit_bias',
  'logprobs',
  'prediction',
];

/** False for a request that only Chat Completions can express. A chat-only field at its neutral value is dropped. */
export function fitsResponses({ maxOutputTokens, params }: ModelRequest): boolean {
  return (maxOutputTokens ?? MIN_OUTPUT_CAP) >= MIN_OUTPUT_CAP && !CHAT_ONLY_PARAMS.some((name) => params[name]);
}

export function responsesBody(model: string, request: ModelRequest, stream: boolean): JsonObject {
  const params = translatedParams(request);
  return {
    ...params,
    ...promptOf(model, request),
    store: false,
    include: NEVER_REASONS.test(model)
      ? params.include
      : [...new Set(['reasoning.encrypted_content'].concat((params.include as string[]) ?? []))],
    max_output_tokens: request.maxOutputTokens ?? undefined,
    stream: stream || undefined,
  };
}

/** The counting route refuses the fields that do not shape the input. */
export function countBody(model: string, request: ModelRequest): JsonObject {
  const { reasoning, text, tool_choice, parallel_tool_calls } = translatedParams(request);
  return { reasoning, text, tool_choice, parallel_tool_calls, ...promptOf(model, request) };
}

function promptOf(model: string, request: ModelRequest): JsonObject {
  return {
    model,
    instructions: instructionsOf(request) ?? undefined,
    input: request.messages.flatMap(itemsOf),
    tools: request.tools.length > 0 ? request.tools.map(toolOf) : undefined,
  };
}

function translatedParams(request: ModelRequest): JsonObject {
  const { reasoning_effort, response_format, verbosity, n, ...params } = paramsOf(request);
  for (const name of CHAT_ONLY_PARAMS) if (name in params) params[name] = undefined;
  if (reasoning_effort) params.reasoning = { ...objectOr(params.reasoning), effort: reasoning_effort };
  if (verbosity) params.text = { ...objectOr(params.text), verbosity };
  if (response_format) params.text = { ...objectOr(params.text), format: flattened(response_format) };
  if (params.tool_choice) params.tool_choice = flattened(params.tool_choice);
  return params;
}

/** Chat Completions nests details under the name of their type, `{type: "x", x: {…}}`. Responses does not. */
function flattened(value: unknown): unknown {
  if (!isObject(value)) return value;
  const details = value[String(value.type)];
  if (!isObject(details)) return value;
  return { type: value.type, ...details, ...(Array.isArray(details.tools) && { tools: details.tools.map(flattened) }) };
}

function toolOf({ function: tool }: FunctionTool): JsonObject {
  // Unlike Chat Completions, this API is strict unless told otherwise, which makes optional arguments required.
  return {
    type: 'function',
    ...tool,
    parameters: tool.parameters ?? { type: 'object', properties: {} },
    strict: tool.strict ?? false,
  };
}

function itemsOf(message: Message): JsonObject[] {
  if (message.role === 'assistant') return assistantItems(message);
  const content = typeof message.content === 'string' ? message.content : message.content.map(partOf);
  if (message.role === 'tool')
    return [{ type: 'function_call_output', call_id: message.tool_call_id, output: content }];
  return [{ role: message.role, content }];
}

function partOf(part: JsonObject): JsonObject {
  if (part.type === 'text') return { type: 'input_text', text: part.text };
  if (part.type === 'file') return { type: 'input_file', ...objectOr(part.file) };
  if (part.type !== 'image_url') return part;
  const { url = part.image_url, detail = 'auto' } = objectOr(part.image_url);
  return { type: 'input_image', image_url: url, detail };
}

/** The kept items give the order and the reasoning. Calls come from `tool_calls`, whose ids the results refer to. */
function assistantItems(message: AssistantMessage): JsonObject[] {
  const calls = (message.tool_calls ?? []).map(({ id, function: called }) => ({
    type: 'function_call',
    call_id: id,
    name: called.name,
    arguments: called.arguments,
  }));
  const items: JsonObject[] = [];
  for (const item of objectsIn(message[RESPONSE_ITEMS])) {
    if (item.type !== 'function_call') items.push(item);
    else if (calls.length > 0) items.push({ ...item, ...calls.shift() });
  }
  const text = textOf(message);
  if (text && !items.some((item) => item.type === 'message')) items.push({ role: 'assistant', content: text });
  items.push(...calls);
  // Reasoning that led to nothing, as in a reply that was cut, is refused.
  while (items.at(-1)?.type === 'reasoning') items.pop();
  return items;
}
