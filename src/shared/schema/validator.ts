import { Ajv, type ErrorObject, type Options, type ValidateFunction } from 'ajv';
import { Ajv2019 } from 'ajv/dist/2019.js';
import { Ajv2020 } from 'ajv/dist/2020.js';
import type { JsonObject } from '../domain/messages.js';
import { withinCpuLimit } from './cpu-limit.js';

const MAX_PATTERN_LENGTH = 2000;
const MAX_PROBLEMS_SHOWN = 5;
const MAX_PROBLEM_LENGTH = 200;

interface Dialect {
  uri: string;
  names: RegExp;
  Compiler: typeof Ajv | typeof Ajv2019 | typeof Ajv2020;
  metaSchema?: ValidateFunction;
}

const DIALECTS: Dialect[] = [
  { uri: 'https://json-schema.org/draft/2020-12/schema', names: /2020-12|org\/schema#?$/, Compiler: Ajv2020 },
  { uri: 'https://json-schema.org/draft/2019-09/schema', names: /2019-09/, Compiler: Ajv2019 },
  { uri: 'http://json-schema.org/draft-07/schema', names: /draft-0[467]/, Compiler: Ajv },
];

const OPTIONS: Options = {
  strict: false,
  logger: false,
  validateFormats: false,
  validateSchema: false,
  allErrors: true,
  ownProperties: true,
  inlineRefs: false,
  // Without it 19.99 is no multiple of 0.01.
  multipleOfPrecision: 6,
  code: { optimize: false, regExp: Object.assign(compilePattern, { code: 'compilePattern' }) },
};

/** Compiles a schema in its own dialect. Throws what is wrong with it, or OverCpuLimit. */
export function buildValidator(schema: JsonObject, cpuLimitMs: number): ValidateFunction {
  if (schema.$async) throw new Error('$async is not supported. Remove it.');
  const { Compiler } = dialectOf(schema, cpuLimitMs);
  // A compiler of its own keeps this schema's $id, and whatever an interruption leaves behind, from every other.
  return withinCpuLimit(cpuLimitMs, () =>
    new Compiler({ ...OPTIONS, meta: false }).removeKeyword('id').compile(schema),
  );
}

/** The dialect that the schema names, or else the newest in which it is valid. */
function dialectOf(schema: JsonObject, cpuLimitMs: number): Dialect {
  const named = schema.$schema;
  let problems: string | undefined;
  for (const dialect of DIALECTS) {
    if (named !== undefined && !dialect.names.test(String(named))) continue;
    dialect.metaSchema ??= new dialect.Compiler(OPTIONS).getSchema(dialect.uri) as ValidateFunction;
    const { metaSchema } = dialect;
    if (withinCpuLimit(cpuLimitMs, () => metaSchema(schema))) return dialect;
    problems ??= describeProblems(metaSchema.errors?.slice(0, 1) ?? []);
  }
  throw new Error(problems ?? '$schema must name draft-07, 2019-09 or 2020-12, or be left out.');
}

function compilePattern(pattern: string, flags: string): RegExp {
  // The engine cannot be interrupted while it compiles a pattern, only while it runs one.
  if (pattern.length > MAX_PATTERN_LENGTH) {
    throw new Error(`a pattern has ${pattern.length} characters; the limit is ${MAX_PATTERN_LENGTH}.`);
  }
  try {
    return new RegExp(pattern, flags);
  } catch {
    // Unicode mode forbids needless escapes such as "\_", which schemas written for other languages often have.
    return new RegExp(pattern);
  }
}

export function describeProblems(errors: ErrorObject[]): string {
  const shown = new Set(errors.slice(0, MAX_PROBLEMS_SHOWN).map(describeProblem));
  const more = errors.length - MAX_PROBLEMS_SHOWN;
  return `${[...shown].join('; ')}${more > 0 ? `; and ${more} more` : ''}.`;
}

function describeProblem({ instancePath, message, params }: ErrorObject): string {
  const { allowedValues, allowedValue, additionalProperty, unevaluatedProperty } = params;
  const detail = allowedValues ?? additionalProperty ?? unevaluatedProperty ?? allowedValue;
  const text = `${instancePath || 'the value'} ${message}${detail === undefined ? '' : `: ${JSON.stringify(detail)}`}`;
  return text.length > MAX_PROBLEM_LENGTH ? `${text.slice(0, MAX_PROBLEM_LENGTH).replace(/\p{Cs}$/u, '')}…` : text;
}
