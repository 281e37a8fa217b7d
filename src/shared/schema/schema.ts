import { MissingRefError, type ValidateFunction } from 'ajv';
import type { JsonObject } from '../domain/messages.js';
import { invalid } from '../domain/refusal.js';
import { refuseDeepJson } from '../domain/sizes.js';
import { maxUntimedSize, roomAfter } from './cost.js';
import { OverCpuLimit, withinCpuLimit } from './cpu-limit.js';
import { buildValidator, describeProblems } from './validator.js';

/** What is wrong with a value, in words that a model can act on, or null. Never throws. */
export type SchemaCheck = (value: unknown) => string | null;

const MAX_SCHEMA_BYTES = 100_000;
const MAX_CACHED_SCHEMAS = 256;

// A worker allows more than the door does, so that a schema accepted by a hair does not fail later.
const SUBMIT_CPU_MS = 400;
const COMPILE_CPU_MS = 2000;
const CHECK_CPU_MS = 200;
/** Once a schema has run out of time it gets this little, or a batch that shares it would stall a worker. */
const SUSPECT_CHECK_CPU_MS = 10;

/** Most references that loop or multiply do so whatever the value, and these bring that out before any job runs. */
const PROBES = [{}, [], '', 0, null];

const byObject = new WeakMap<JsonObject, SchemaCheck>();
const byContent = new Map<string, SchemaCheck>();

/** Throws an Error that says why, if the schema is invalid, too large or too costly. */
export function compileSchema(schema: JsonObject): SchemaCheck {
  return cachedCheck(schema, COMPILE_CPU_MS);
}

/** Refuses a request whose schema a worker could not use. */
export function checkSchema(param: string, schema: JsonObject): void {
  try {
    cachedCheck(schema, SUBMIT_CPU_MS);
  } catch (error) {
    throw invalid(param, `${param}: ${(error as Error).message}`);
  }
}

function cachedCheck(schema: JsonObject, cpuLimitMs: number): SchemaCheck {
  const known = byObject.get(schema);
  if (known) return known;
  refuseDeepJson(schema);
  const text = JSON.stringify(schema);
  const check = byContent.get(text) ?? buildCheck(schema, text, cpuLimitMs);
  // A Map keeps its order of insertion, so the first key is the one that was used longest ago.
  byContent.delete(text);
  byContent.set(text, check);
  if (byContent.size > MAX_CACHED_SCHEMAS) byContent.delete(byContent.keys().next().value as string);
  byObject.set(schema, check);
  return check;
}

function buildCheck(schema: JsonObject, text: string, cpuLimitMs: number): SchemaCheck {
  const bytes = Buffer.byteLength(text);
  if (bytes > MAX_SCHEMA_BYTES) throw new Error(`The schema has ${bytes} bytes; the limit is ${MAX_SCHEMA_BYTES}.`);
  try {
    const validate = buildValidator(schema, cpuLimitMs);
    withinCpuLimit(cpuLimitMs, () => PROBES.map((probe) => validate(probe)));
    return boundedCheck(validate, maxUntimedSize(schema, text));
  } catch (error) {
    throw new Error(explainFault(error as Error));
  }
}

function explainFault(error: Error): string {
  if (error instanceof OverCpuLimit) return 'The schema is too costly to check. Make it smaller, or use fewer $ref.';
  if (error instanceof RangeError) return 'The schema has a $ref that leads back to itself, or too many parts.';
  if (error instanceof MissingRefError) {
    return `The schema has no ${JSON.stringify(error.missingRef)}. A $ref must point inside it, such as "#/$defs/name".`;
  }
  return `The schema is not valid: ${error.message}`;
}

function boundedCheck(validate: ValidateFunction, untimedSize: number): SchemaCheck {
  let cpuLimitMs = CHECK_CPU_MS;
  return (value) => {
    try {
      const small = roomAfter(value, untimedSize) > 0;
      const valid = small ? validate(value) : withinCpuLimit(cpuLimitMs, () => validate(value));
      return valid ? null : describeProblems(validate.errors ?? []);
    } catch (error) {
      if (error instanceof OverCpuLimit) cpuLimitMs = SUSPECT_CHECK_CPU_MS;
      return 'the value is too costly to check against the schema. Make it shorter or simpler.';
    } finally {
      validate.errors = null;
    }
  };
}
