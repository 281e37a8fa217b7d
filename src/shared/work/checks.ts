import type { Config, ProviderConfig } from '../config/config.js';
import type { JobSpec } from '../domain/job-request.js';
import { changesNothing, type JsonObject, type Message } from '../domain/messages.js';
import { invalid } from '../domain/refusal.js';
import { schemaChecker } from '../schema/schema.js';

/** Request fields that Stipend sets or relies on, with the job field that does what the caller wanted. */
const RESERVED_PARAMS = new Map([
  ['model', 'model'],
  ['messages', 'messages'],
  ['input', 'messages'],
  ['instructions', 'instructions'],
  ['tools', 'tools'],
  ['functions', 'tools'],
  ['stream', 'stream'],
  ['stream_options', 'stream'],
  ['max_tokens', 'max_output_tokens'],
  ['max_completion_tokens', 'max_output_tokens'],
  ['max_output_tokens', 'max_output_tokens'],
  ...['n', 'store', 'background', 'previous_response_id', 'conversation'].map((name) => [name, ''] as const),
]);

/**
 * What the Responses API lacks, and whose absence would change an answer. A server may ignore `stop` there without a
 * word, so it is refused everywhere. Some local servers take `logit_bias`.
 */
const NOT_IN_RESPONSES = [
  { name: 'stop', address: /./ },
  { name: 'logit_bias', address: /^[^/]+\/\/[^/]+\.(openai|azure)\.com\b/ },
];

export function checkParamsFitApi(params: JsonObject, providerName: string, provider: ProviderConfig): void {
  if (provider.api !== 'responses') return;
  for (const { name, address } of NOT_IN_RESPONSES) {
    if (changesNothing(params[name]) || !address.test(provider.base_url)) continue;
    throw invalid(
      `params.${name}`,
      `${providerName} is called through the Responses API, which has no ${name}. Remove it, or set providers.${providerName}.api to chat in stipend.yaml.`,
    );
  }
}

export function checkParams(params: JsonObject): void {
  const name = Object.keys(params).find((key) => RESERVED_PARAMS.has(key));
  if (!name) return;
  const field = RESERVED_PARAMS.get(name);
  throw invalid(
    `params.${name}`,
    `Stipend sets params.${name} itself. ${field ? `Use the job's ${field}.` : 'Remove it.'}`,
  );
}

export function checkTools(tools: JobSpec['tools'], config: Config): void {
  const checkSchema = schemaChecker();
  const names = new Set<string>();
  for (const [i, tool] of tools.entries()) {
    const name = typeof tool === 'string' ? tool : tool.function.name;
    if (names.has(name)) throw invalid(`tools.${i}`, `Two of the job's tools are named "${name}". Keep one.`);
    names.add(name);
    if (typeof tool !== 'string') {
      if (tool.function.parameters) checkSchema(`tools.${i}.function.parameters`, tool.function.parameters);
    } else if (!config.tools.has(tool)) {
      throw invalid(
        `tools.${i}`,
        `There is no tool "${tool}". The configured ones are: ${[...config.tools.keys()].join(', ')}.`,
      );
    }
  }
}

/** Providers refuse a transcript in which a tool call does not have exactly one result, directly after it. */
export function checkMessages(messages: readonly Message[]): void {
  const unanswered = new Set<string>();
  const requireAnswered = (): void => {
    const [id] = unanswered;
    if (id !== undefined)
      throw invalid('messages', `The tool call "${id}" has no result. Add a message with the role "tool" after it.`);
  };
  for (const [i, message] of messages.entries()) {
    if (message.role !== 'tool') requireAnswered();
    else if (!unanswered.delete(message.tool_call_id)) {
      throw invalid(
        `messages.${i}`,
        `The tool result "${message.tool_call_id}" answers no call of the assistant message before it.`,
      );
    }
    if (message.role === 'assistant') for (const call of message.tool_calls ?? []) unanswered.add(call.id);
  }
  requireAnswered();
}
