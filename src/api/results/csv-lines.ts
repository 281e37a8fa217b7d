import { stringify } from 'csv-stringify/sync';
import type { ResultColumns } from '../../shared/domain/batch.js';
import { USAGE_SUMS, type UsageGroup, type UsageLine } from '../../shared/domain/history.js';
import type { Job } from '../../shared/domain/job.js';
import { isJsonObject, stringifyJson } from '../../shared/domain/json.js';
import { usdText } from '../../shared/domain/money.js';

/** Without it, Excel reads the file in the machine's own code page and garbles accents. */
const BOM = '\ufeff';

/** Wider than csv-stringify's escape_formulas: some spreadsheets trim a cell before they look for a formula. */
const FORMULA_START = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;
const NEGATIVE_NUMBER = /^-\d+(\.\d+)?$/;

/** Quotes also keep a cell whole where a spreadsheet splits on semicolons or tabs. */
const DIALECT = { record_delimiter: '\r\n', quoted_match: /[;\t\r\n]/ };

const OUTCOME: Record<string, (job: Job) => string> = {
  status: (job) => job.status,
  stop_reason: (job) => job.stop_reason ?? '',
  detail: (job) => cell(job.error?.message ?? job.detail),
  turns: (job) => cell(job.usage.turns),
  tokens: (job) => cell(job.usage.total_tokens),
  cost_usd: (job) => (job.usage.cost_usd === null ? '' : usdText(job.usage.cost_usd)),
  job_id: (job) => job.id,
};

export async function* csvLines(jobs: AsyncIterable<Job>, columns: ResultColumns): AsyncGenerator<string> {
  const properties = new Set(columns.output);
  yield BOM + stringify([headers(columns).map(cell)], DIALECT);
  for await (const job of jobs) {
    const cells = [
      cell(job.custom_id),
      ...columns.input.map((name) => inputCell(fieldOf(job.input, name))),
      ...columns.output.map((name) => cell(fieldOf(job.output, name))),
      fitsColumns(job.output, properties) ? '' : cell(job.output),
      ...Object.values(OUTCOME).map((cellOf) => cellOf(job)),
    ];
    yield stringify([cells], DIALECT);
  }
}

export function usageCsv(lines: readonly UsageLine[], groups: readonly UsageGroup[]): string {
  const records = lines.map((line) => [
    ...groups.map((group) => cell(line[group])),
    ...USAGE_SUMS.map((name) => (name.endsWith('_usd') ? usdText(line[name]) : line[name])),
  ]);
  return BOM + stringify([[...groups, ...USAGE_SUMS], ...records], DIALECT);
}

/** Stipend's own columns keep their names, so that scripts can rely on them. Spreadsheets ignore case in names. */
function headers({ input, output }: ResultColumns): string[] {
  const last = ['output', ...Object.keys(OUTCOME)];
  const taken = new Set(['custom_id', ...last]);
  // A name that clashes again goes on from the prefix that its last namesake needed.
  const prefixes = new Map<string, string>();
  const distinct = (name: string, side: keyof ResultColumns): string => {
    const key = `${side}.${name.toLowerCase()}`;
    let header = (prefixes.get(key) ?? '') + name;
    while (taken.has(header.toLowerCase())) header = `${side}.${header}`;
    taken.add(header.toLowerCase());
    prefixes.set(key, header.slice(0, header.length - name.length));
    return header;
  };
  return [
    'custom_id',
    ...input.map((name) => distinct(name, 'input')),
    ...output.map((name) => distinct(name, 'output')),
    ...last,
  ];
}

/** What does not, such as the text of a job that stopped before its answer, goes whole into `output`. */
function fitsColumns(output: unknown, properties: Set<string>): boolean {
  return properties.size > 0 && isJsonObject(output) && Object.keys(output).every((name) => properties.has(name));
}

function fieldOf(record: unknown, name: string): unknown {
  return isJsonObject(record) && Object.hasOwn(record, name) ? record[name] : undefined;
}

/** A CSV's numbers arrive as text, and should go back as they came. */
function inputCell(value: unknown): string {
  return typeof value === 'string' && NEGATIVE_NUMBER.test(value) ? value : cell(value);
}

function cell(value: unknown): string {
  if (value === null || value === undefined) return '';
  if (typeof value !== 'string') return stringifyJson(value);
  return FORMULA_START.test(value) ? `'${value}` : value;
}
