// Ajv knows only doubles, so it is given rounded copies. The keywords that compare values look at the originals, or
// two 19-digit ids would count as one. They compare by text, which also keeps `uniqueItems` from trying every pair.
import type { Ajv, AnySchemaObject, FuncKeywordDefinition } from 'ajv';
import type { DataValidationCxt } from 'ajv/dist/types/index.js';
import { canonicalJson, ExactNumber, stringifyJson } from '../domain/json.js';
import type { JsonObject } from '../domain/messages.js';
import { spend } from './steps.js';

const STEPS_PER_COMPARISON = 16;
const MAX_SHOWN_LENGTH = 200;

const originals = new WeakMap<object, JsonObject>();

/** The value with each number as a double. Parts that hold no ExactNumber are not copied. */
export function rounded(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof ExactNumber) return Number(value);
  let copy: JsonObject | undefined;
  for (const [key, part] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const roundedPart = rounded(part);
    if (Object.is(roundedPart, part)) continue;
    copy ??= (Array.isArray(value) ? [...value] : { ...value }) as JsonObject;
    copy[key] = roundedPart;
  }
  if (copy) originals.set(copy, value as JsonObject);
  return copy ?? value;
}

export function compareExactly(compiler: Pick<Ajv, 'removeKeyword' | 'addKeyword'>): void {
  for (const definition of KEYWORDS) compiler.removeKeyword(definition.keyword as string).addKeyword(definition);
}

const KEYWORDS: FuncKeywordDefinition[] = [
  oneOfValues('const', 'must be equal to constant', (value) => [value]),
  oneOfValues('enum', 'must be equal to one of the allowed values', (values) => values as unknown[]),
  {
    keyword: 'uniqueItems',
    type: 'array',
    errors: false,
    error: { message: 'must NOT have duplicate items' },
    validate: (wanted: boolean, items: unknown[]): boolean =>
      !wanted || new Set((originalOf(items) as unknown[]).map(paidText)).size === items.length,
  },
];

function oneOfValues(keyword: string, message: string, listOf: (given: unknown) => unknown[]): FuncKeywordDefinition {
  const givenIn = (schema?: AnySchemaObject): unknown => (originalOf(schema) as JsonObject)[keyword];
  return {
    keyword,
    errors: false,
    error: {
      message: ({ parentSchema }) => `${message}: ${stringifyJson(givenIn(parentSchema)).slice(0, MAX_SHOWN_LENGTH)}`,
    },
    compile: (_rounded, schema) => {
      const allowed = new Set(listOf(givenIn(schema)).map((value) => canonicalJson(value)));
      if (allowed.size === 0) throw new Error('enum must have at least one value.');
      return (value: unknown, place?: DataValidationCxt): boolean => allowed.has(paidText(originalAt(value, place)));
    },
  };
}

function originalOf(value: unknown): unknown {
  return originals.get(value as object) ?? value;
}

function originalAt(value: unknown, place: DataValidationCxt | undefined): unknown {
  const parent = typeof value === 'number' && place && originals.get(place.parentData);
  return parent ? parent[place.parentDataProperty] : originalOf(value);
}

function paidText(value: unknown): string {
  const text = typeof value === 'object' ? canonicalJson(value) : JSON.stringify(value);
  spend(STEPS_PER_COMPARISON + text.length * (typeof value === 'object' ? 4 : 1 / 4));
  return text;
}
