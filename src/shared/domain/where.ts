import type { ResultColumns } from './batch.js';
import type { JsonObject } from './messages.js';
import { invalid } from './refusal.js';
import { JOB_STATUSES, type JobStatus, STOP_REASONS, type StopReason } from './status.js';
import { looseName } from './template.js';
import { compare, contains, fieldAt, isNumber, plainText } from './values.js';

/** What jobs can be picked by. */
export interface Facts {
  status: JobStatus;
  stop_reason?: StopReason | null;
  error?: string | null;
  matched?: boolean | null;
  turns?: number;
  tool_errors?: number;
  cost_usd?: number | null;
  model?: string;
  custom_id?: string | null;
  input?: JsonObject | null;
  /** The contents of its opening messages. */
  prompt?: unknown;
  output?: unknown;
}

export interface Condition {
  /** So that no more of a million rows is read than it needs. */
  reads: (keyof Facts)[];
  holds(facts: Facts): boolean;
  /** For a name that leads into a column, which only the rows themselves can vouch for. */
  deepField?: { name: string; isPresent: Condition };
}

const NUMBERS = ['turns', 'tool_errors', 'cost_usd'];
const CHOICES: Record<string, readonly string[]> = {
  status: JOB_STATUSES,
  stop_reason: ['', ...STOP_REASONS],
  matched: ['', 'true', 'false'],
};
const FIELDS = [...Object.keys(CHOICES), ...NUMBERS, 'error', 'model', 'custom_id', 'output'];
const OPERATOR = /!=|<>|<=|>=|=[<>=]?|[<>~]/g;
/** Read as one of ours, each would pick the wrong rows without a word. */
const OTHER_SPELLINGS: Record<string, string> = { '<>': '!=', '=<': '<=', '=>': '>=' };
/** A column's own name may have an operator in it, so the first few are tried. */
const OPERATORS_TRIED = 5;

const ORDERS: Record<string, (order: number) => boolean> = {
  '<': (order) => order < 0,
  '<=': (order) => order <= 0,
  '>': (order) => order > 0,
  '>=': (order) => order >= 0,
};

/** Reads `FIELD OP VALUE`. With `columns`, a name that is none of them is refused. */
export function parseCondition(text: string, columns?: ResultColumns): Condition {
  const splits = [...text.matchAll(OPERATOR)].slice(0, OPERATORS_TRIED).map(({ 0: operator, index }) => ({
    field: text.slice(0, index).trim(),
    operator,
    value: plainText(text.slice(index + operator.length)),
  }));
  if (!splits[0])
    throw invalid('where', `${quoted(text)} has no operator. Write FIELD OP VALUE, with =, !=, <, <=, >, >= or ~.`);
  const split = splits.find(({ field }) => isField(field, columns));
  if (!split) throw invalid('where', describeUnknown(splits[0].field, columns));

  const { field, operator, value } = split;
  refuseImpossible(field, operator, value);
  const [fact, written] = partsOf(field) as [keyof Facts, string | undefined];
  // In the batch's own spelling, so that each row need not be searched for it.
  const names = written === undefined ? [] : (columns?.[fact as keyof ResultColumns] ?? []);
  const column =
    names.find((name) => name === written) ?? names.find((name) => looseName(name) === looseName(written ?? ''));
  const path = column ?? written;
  const onField = (test: (found: unknown) => boolean): Condition => ({
    reads: [fact],
    holds: (facts) => test(path === undefined ? facts[fact] : fieldAt(facts[fact], path)),
  });
  const deepField = path === column ? undefined : { name: field, isPresent: onField((found) => found !== undefined) };
  return { ...onField(testOf(operator, value)), deepField };
}

export function oneOf<Name extends keyof Facts>(fact: Name, values: readonly Facts[Name][]): Condition {
  const wanted = new Set(values);
  return { reads: [fact], holds: (facts) => wanted.has(facts[fact]) };
}

/** A template's own words are in every prompt, so only a prompt that has no template is searched. */
export function searchFor(search: string, hasTemplate: boolean): Condition {
  const text = plainText(search);
  const reads: (keyof Facts)[] = ['custom_id', 'input', 'output', ...(hasTemplate ? [] : (['prompt'] as const))];
  return { reads, holds: (facts) => reads.some((fact) => contains(facts[fact], text)) };
}

/** Whether `path` is one of the names, or leads into one. */
export function isAmong(path: string, names: readonly string[]): boolean {
  const wanted = looseName(path);
  return names.map(looseName).some((name) => wanted === name || wanted.startsWith(`${name}.`));
}

export function listed(names: readonly string[]): string {
  return names.slice(0, 30).map(quoted).join(', ') || 'none';
}

function quoted(text: string): string {
  return JSON.stringify(text.slice(0, 100));
}

function testOf(operator: string, value: string): (found: unknown) => boolean {
  if (operator === '~') return (found) => contains(found, value);
  const isInOrder = ORDERS[operator];
  // Quotes around a value may be part of it, or may be a habit from other languages.
  const values = [value, value.replace(/^(["'])(.*)\1$/s, '$2')];
  if (!isInOrder)
    return (found) => values.some((each) => compare(plainText(found), each) === 0) === (operator !== '!=');
  return (found) => {
    const text = plainText(found);
    return text !== '' && isInOrder(compare(text, value));
  };
}

function partsOf(field: string): [string, string | undefined] {
  const [, side, path] = /^(input|output)\.(.+)$/s.exec(field) ?? [];
  return [side ?? field, path];
}

function isField(field: string, columns: ResultColumns | undefined): boolean {
  const [side, path] = partsOf(field);
  if (path === undefined) return FIELDS.includes(field);
  return !columns || isAmong(path, columns[side as keyof ResultColumns]);
}

function describeUnknown(field: string, columns: ResultColumns | undefined): string {
  const [side, path] = partsOf(field);
  const known =
    path === undefined
      ? `The fields are ${FIELDS.join(', ')}, output.NAME and input.NAME.`
      : `The names in this batch's ${side} are: ${listed(columns?.[side as keyof ResultColumns] ?? [])}.`;
  return `There is no field ${quoted(field)} to pick rows by. ${known}`;
}

/** With `!=`, a misspelt value would pick every row. */
function refuseImpossible(field: string, operator: string, value: string): void {
  const meant = OTHER_SPELLINGS[operator];
  if (meant)
    throw invalid(
      'where',
      `There is no operator ${operator}. Write ${meant}, or a space before a value that starts with ${operator[1]}.`,
    );
  if (operator === '~') return;
  if (ORDERS[operator] && /^[+-]?\d+,\d+$/.test(value))
    throw invalid('where', `Write ${quoted(value)} with a point and no comma.`);
  const choices = Object.hasOwn(CHOICES, field) ? CHOICES[field] : undefined;
  if (choices && !choices.includes(value))
    throw invalid('where', `${field} is never ${quoted(value)}, but one of: ${choices.filter(Boolean).join(', ')}.`);
  if (NUMBERS.includes(field) && value !== '' && !isNumber(value))
    throw invalid('where', `${field} is a number, and ${quoted(value)} is none.`);
}
