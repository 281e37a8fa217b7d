// Schemas come from callers, and a check blocks the process. So it is paid for in steps, which bound the work
// whatever the schema, and give the same verdict on every machine.
import { _, type Ajv, type KeywordCxt, Name } from 'ajv';

export class OutOfSteps extends Error {}

const STEPS_PER_PART = 4;
const MAX_PROBLEMS = 100_000;
/** What Ajv's generated code calls its count of problems. */
const PROBLEMS = new Name('errors');

let stepsLeft = 0;

/** Starts a check. They are synchronous, so there is only ever one. */
export function allowSteps(steps: number): void {
  stepsLeft = steps;
}

export function spend(steps: number): void {
  stepsLeft -= steps;
  if (stepsLeft < 0) throw new OutOfSteps();
}

/** Makes each keyword spend steps whenever it runs. */
export function chargeForKeywords(compiler: Pick<Ajv, 'RULES' | 'getKeyword'>): void {
  for (const keyword of Object.keys(compiler.RULES.all)) {
    const definition = compiler.getKeyword(keyword);
    if (typeof definition !== 'object' || !('code' in definition)) continue;
    const { code } = definition;
    definition.code = (context: KeywordCxt, ruleType?: string): void => {
      const { gen, data, schema } = context;
      const parts = 1 + partsOf(keyword, schema);
      gen.code(_`${gen.scopeValue('func', { ref: chargeForRun })}(${parts}, ${data}, ${PROBLEMS})`);
      code.call(definition, context, ruleType);
    };
  }
}

function partsOf(keyword: string, value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0;
  // These list the names that each property needs.
  return /^dependen/.test(keyword) ? Object.values(value).flat().length : Object.keys(value).length;
}

/** A keyword may walk along the value, and a $ref copies the problems found so far. */
function chargeForRun(parts: number, value: unknown, problems: number): void {
  if (problems > MAX_PROBLEMS) throw new OutOfSteps();
  spend(STEPS_PER_PART * (parts + widthOf(value)) + problems / 4);
}

function widthOf(value: unknown): number {
  if (typeof value === 'string') return value.length / 16;
  if (Array.isArray(value)) return value.length;
  return typeof value === 'object' && value !== null ? Object.keys(value).length : 0;
}
