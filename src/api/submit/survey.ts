import type { BatchOptions, DryRun, ResultColumns, Row } from '../../shared/domain/batch.js';
import { type JobSpec, jobFieldsSchema } from '../../shared/domain/job-request.js';
import { toNanos, toUsd } from '../../shared/domain/money.js';
import { invalid, parseOrRefuse, Refusal, type RowProblem } from '../../shared/domain/refusal.js';
import { refuseWebhookUrl } from '../../shared/domain/webhook-address.js';
import { worstCase } from '../../shared/pricing/worst-case.js';
import { sharedSpec } from '../../shared/store/specs.js';
import type { Obstacles, ResolvedJob, Resolver } from '../../shared/work/resolver.js';
import { withinSizes } from './row-passes.js';

const MAX_PROBLEMS = 100;
const MAX_COLUMNS = 1000;
/** What a job with tools is taken to need until some have ended. */
const GUESSED_TURNS = 10;

/** What one pass over a batch's rows found. Nothing is stored until all of them have passed. */
export interface Survey extends Obstacles {
  dryRun: DryRun;
  shared: Partial<JobSpec>;
  columns: ResultColumns;
  guessedTurns: number;
}

export function resolveRow(resolver: Resolver, row: Row, { defaults, overrides }: BatchOptions): ResolvedJob {
  if ('problem' in row) throw invalid(row.param ?? null, row.problem);
  return resolver.resolve(parseOrRefuse(jobFieldsSchema, row.fields), { defaults, overrides, input: row.input });
}

export async function surveyRows(
  resolver: Resolver,
  rows: AsyncIterable<Row>,
  options: BatchOptions,
  owner: string | undefined,
): Promise<Survey> {
  if (options.webhook_url) refuseWebhookUrl(options.webhook_url, resolver.config.webhooks);
  const budgets = [options.budget, ...resolver.standingBudgets(owner)];
  const columns = { input: new Set<string>(), output: new Set<string>() };
  const lineOfId = new Map<string, number>();
  const problems: RowProblem[] = [];
  const obstacles: Obstacles = { unbounded: undefined, unpriced: undefined };
  let first: ResolvedJob | undefined;
  let [total, pricedRows, worstNanos, openEndedNanos, guessedTurns] = [0, 0, 0, 0, 1];
  const { config, prices } = resolver;

  for await (const row of withinSizes(rows, options)) {
    total++;
    try {
      const job = resolveRow(resolver, row, options);
      const { spec, budget } = job;
      claimCustomId(lineOfId, spec.custom_id, row.line);
      const { unbounded, unpriced } = resolver.requireBoundable(spec, [budget, ...budgets]);
      obstacles.unbounded ??= unbounded;
      obstacles.unpriced ??= unpriced;
      first ??= job;
      const capped = [budget, ...budgets].some(Boolean);
      const worst = worstCase(spec, budget, capped, config, prices);
      if (Number.isFinite(worst)) worstNanos += worst;
      // Rows with no bound of their own share the batch's budget, and the dearest of them could take all of it.
      else openEndedNanos = Math.max(openEndedNanos, worstCase(spec, options.budget, capped, config, prices));
      if (worst > 0 && !unpriced) pricedRows++;
      if (spec.tools.length > 0)
        guessedTurns = Math.max(guessedTurns, Math.min(spec.limits.turns ?? GUESSED_TURNS, GUESSED_TURNS));
      addColumns(columns.input, spec.input);
      addColumns(columns.output, spec.output_schema?.properties);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      problems.push({ line: row.line, message: error.message, param: inRequest(error.param, row, options) });
      // Finding a schema too costly is costly itself.
      if (problems.length === MAX_PROBLEMS || /output_schema$|parameters$/.test(error.param ?? '')) break;
    }
  }

  if (problems[0]) throw badRows(problems[0], problems);
  if (!first) throw invalid(null, 'The batch has no rows.');
  worstNanos += openEndedNanos;
  if (options.budget?.usd) worstNanos = Math.min(worstNanos, toNanos(options.budget.usd));
  const dryRun: DryRun = {
    total,
    worst_case_usd: Number.isFinite(worstNanos) ? toUsd(worstNanos) : null,
    priced_rows: pricedRows,
    first_row: { model: first.spec.model, limits: first.spec.limits, job_budget: first.budget ?? null },
  };
  return {
    ...obstacles,
    dryRun,
    shared: sharedSpec(first.spec, { ...options.defaults, ...options.overrides }),
    guessedTurns,
    columns: { input: [...columns.input], output: [...columns.output] },
  };
}

/** A row's fault may lie in a field that the batch gave it. */
function inRequest(param: string | null, row: Row, { defaults = {}, overrides = {} }: BatchOptions): string | null {
  if (param === null || 'problem' in row || !jobFieldsSchema.safeParse(row.fields).success) return param;
  const [field = ''] = param.split('.');
  if (field in overrides) return `overrides.${param}`;
  return field in defaults && !(field in row.fields) ? `defaults.${param}` : param;
}

function badRows({ line, message, param }: RowProblem, problems: RowProblem[]): Refusal {
  const others = problems.length > 1 ? ' Other lines have faults too.' : '';
  return new Refusal('invalid_request', `Line ${line}: ${message}${others} Nothing was stored.`, param, problems);
}

function claimCustomId(lineOfId: Map<string, number>, customId: string | null, line: number): void {
  if (customId === null) return;
  const earlier = lineOfId.get(customId);
  if (earlier !== undefined) {
    throw invalid(
      'custom_id',
      `The custom_id ${JSON.stringify(customId.slice(0, 100))} is also on line ${earlier}. Give each row its own.`,
    );
  }
  lineOfId.set(customId, line);
}

export function addColumns(columns: Set<string>, fields: unknown): void {
  for (const name of Object.keys(fields ?? {})) if (columns.size < MAX_COLUMNS) columns.add(name);
}
