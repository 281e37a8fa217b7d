import type { ToolConfig } from '../../shared/config/config.js';
import { stringifyJson } from '../../shared/domain/json.js';
import type { FunctionTool, JsonObject } from '../../shared/domain/messages.js';
import { compileSchema } from '../../shared/schema/schema.js';
import type { AgentTool, CallerTool } from '../agent/tool-port.js';
import { flattenSchema } from './flatten-schema.js';

export const ANY_ARGUMENTS: JsonObject = { type: 'object' };

const TASK: JsonObject = {
  type: 'object',
  properties: {
    task: {
      type: 'string',
      minLength: 1,
      description: 'What to do, with all that is needed to do it. The agent sees nothing else of this conversation.',
    },
  },
  required: ['task'],
  additionalProperties: false,
};

/** Some providers refuse `$schema`, and some an object without `properties`. */
export function definitionOf(name: string, description: string | undefined, schema: JsonObject): FunctionTool {
  const { $schema: _dialect, ...parameters } = schema;
  parameters.type ??= 'object';
  parameters.properties ??= {};
  return withPlainTop({ type: 'function', function: { name, ...(description && { description }), parameters } });
}

/** The rules that no longer fit in the schema are given in words, and so cannot be enforced by `strict`. */
function withPlainTop(definition: FunctionTool): FunctionTool {
  const { name, description, parameters } = definition.function;
  const flattened = parameters && flattenSchema(parameters);
  if (!flattened) return definition;
  const rules = `The arguments must also fit this JSON Schema: ${stringifyJson(flattened.leftOut)}`;
  return {
    type: 'function',
    function: { name, description: description ? `${description}\n${rules}` : rules, parameters: flattened.flat },
  };
}

export function agentTool(name: string, config: Extract<ToolConfig, { agent: string }>): AgentTool {
  const description = config.description ?? `Gives a task to the agent "${config.agent}" and returns its answer.`;
  return {
    kind: 'agent',
    source: name,
    config,
    definition: definitionOf(name, description, TASK),
    checkArguments: compileSchema(TASK),
  };
}

/** The definition goes to the model as the caller wrote it, if providers take it so. Throws if its schema cannot be used. */
export function callerTool(definition: FunctionTool): CallerTool {
  const checkArguments = compileSchema(definition.function.parameters ?? ANY_ARGUMENTS);
  return { kind: 'caller', definition: withPlainTop(definition), checkArguments };
}
