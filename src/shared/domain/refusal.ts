import type { z } from 'zod';
import { ExactNumber } from './json.js';

export interface RowProblem {
  line: number;
  message: string;
  param?: string | null;
}

const STATUS_BY_CODE = {
  invalid_request: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  too_large: 413,
  unavailable: 503,
} as const;

/** A request that Stipend will not carry out. The message names the cause and, where there is one, the fix. */
export class Refusal extends Error {
  readonly status: number;

  constructor(
    readonly code: keyof typeof STATUS_BY_CODE,
    message: string,
    readonly param: string | null = null,
    readonly rows?: RowProblem[],
  ) {
    super(message);
    this.status = STATUS_BY_CODE[code];
  }
}

export function invalid(param: string | null, message: string): Refusal {
  return new Refusal('invalid_request', message, param);
}

/** Only the first fault is reported, and describing all of them can take a hundred times the memory of the value. */
const FIRST_FAULT: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true };

/** Parses a value, or refuses it by naming the first key that is wrong. */
export function parseOrRefuse<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value, FIRST_FAULT);
  if (result.success) return result.data;
  const issue = result.error.issues[0] as z.core.$ZodIssue;
  if (roundNumberAt(value, issue)) return parseOrRefuse(schema, value);
  const { path, message } = explain(issue);
  const param = path.join('.') || null;
  const sentence = message.endsWith('.') ? message : `${message}.`;
  throw invalid(param, param ? `${param}: ${sentence}` : sentence);
}

/** Stipend's own numbers are doubles, and some programs write a budget of 0.1 as 0.10000000000000001. */
function roundNumberAt(value: unknown, issue: z.core.$ZodIssue): boolean {
  type Parent = Record<PropertyKey, unknown> | undefined;
  const key = issue.path.at(-1);
  if (key === undefined || issue.code !== 'invalid_type' || issue.expected !== 'number') return false;
  const parent = issue.path.slice(0, -1).reduce((part: Parent, name) => part?.[name] as Parent, value as Parent);
  if (!(parent?.[key] instanceof ExactNumber)) return false;
  parent[key] = Number(parent[key]);
  return true;
}

function explain(issue: z.core.$ZodIssue): { path: PropertyKey[]; message: string } {
  if (issue.code === 'unrecognized_keys') {
    return {
      path: [...issue.path, ...issue.keys.slice(0, 1)],
      message: 'unknown key. Check its spelling, or remove it.',
    };
  }
  if (issue.code === 'invalid_union') {
    // The branch that got furthest into the value is the one that the writer meant.
    const meant = issue.errors
      .flatMap((branch) => branch.slice(0, 1).map(explain))
      .sort((a, b) => b.path.length - a.path.length)[0];
    if (meant?.path.length) return { path: [...issue.path, ...meant.path], message: meant.message };
  }
  return issue;
}
