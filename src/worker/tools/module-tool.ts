import { existsSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { z } from 'zod';
import type { ToolConfig } from '../../shared/config/config.js';
import { ExactNumber, parseJson, stringifyJson } from '../../shared/domain/json.js';
import { type JsonObject, jsonObjectSchema } from '../../shared/domain/messages.js';
import { parseOrRefuse } from '../../shared/domain/refusal.js';
import { compileSchema } from '../../shared/schema/schema.js';
import type { RunnableTool } from '../agent/tool-port.js';
import { ANY_ARGUMENTS, definitionOf } from './definitions.js';
import { messageOf, Results } from './results.js';
import { type CallContext, type Send, withTimeLimit } from './time-limit.js';

const moduleSchema = z.object({
  default: z.object(
    {
      description: z.string().optional(),
      parameters: jsonObjectSchema.optional(),
      idempotent: z.boolean().optional(),
      run: z.custom<(args: JsonObject, context: CallContext) => unknown>(
        (run) => typeof run === 'function',
        'must be a function.',
      ),
    },
    { error: 'the module must export { description, parameters, run } as its default.' },
  ),
});

/** What the configuration says of a tool overrides what its module says. */
export async function moduleTool(
  name: string,
  config: Extract<ToolConfig, { module: string }>,
  secrets: string[],
): Promise<RunnableTool> {
  if (!existsSync(config.module)) throw new Error('no such file. The path is relative to the configuration file.');
  const imported = await import(pathToFileURL(config.module).href);
  parseOrRefuse(moduleSchema, { default: imported.default });
  // The export itself is kept, not a parsed copy, because `run` may use `this`.
  const tool = (imported as z.infer<typeof moduleSchema>).default;
  // A copy, since the schema is compiled and measured once, and the module could change its own.
  const parameters = parseJson<JsonObject>(stringifyJson(config.parameters ?? tool.parameters ?? ANY_ARGUMENTS));
  const results = new Results(config.max_result_bytes, secrets);

  const send: Send = async (args, context) => {
    // A copy, since a batch's rows share their metadata and the tool may change it.
    context.job &&= { ...context.job, metadata: withBigInts(context.job.metadata) };
    try {
      const value = await tool.run(withBigInts(args), context);
      return results.whole(typeof value === 'string' ? value : (stringifyJson(value, writeBigInt) ?? 'null'), null);
    } catch (error) {
      return results.whole(`The tool failed: ${messageOf(error)}`, 'error');
    }
  };

  return {
    kind: 'run',
    source: name,
    config,
    idempotent: config.idempotent ?? tool.idempotent ?? false,
    definition: definitionOf(name, config.description ?? tool.description, parameters),
    checkArguments: compileSchema(parameters),
    run: withTimeLimit(config.timeout_seconds, send),
  };
}

/** A copy, in which an integer that a double cannot hold is a bigint. */
function withBigInts<Value>(value: Value): Value {
  if (value instanceof ExactNumber) return /^-?\d+$/.test(value.text) ? (BigInt(value.text) as Value) : value;
  if (typeof value !== 'object' || value === null) return value;
  const copy = (Array.isArray(value) ? [...value] : { ...value }) as JsonObject;
  for (const key in copy) copy[key] = withBigInts(copy[key]);
  return copy as Value;
}

function writeBigInt(_key: string, value: unknown): unknown {
  return typeof value === 'bigint' ? new ExactNumber(String(value)).toJSON() : value;
}
