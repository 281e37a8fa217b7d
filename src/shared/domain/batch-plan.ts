import type { ResultColumns } from './batch.js';
import type { JobFields, JobSpec } from './job-request.js';
import { decideFields, type ResolvedJob, type Settings } from './job-spec.js';
import { parseJson } from './json.js';
import type { JsonObject } from './messages.js';

export interface Obstacle {
  param: string;
  message: string;
}

/** Why a job, or one of its sub-agents, cannot run under any budget, or under one in dollars. */
export interface Obstacles {
  unbounded: Obstacle | undefined;
  unpriced: Obstacle | undefined;
}

/** A row as it is stored. Its fields have been checked. */
export interface RowData {
  fields: JobFields;
  input: JsonObject | null;
}

/** All that turns a batch's rows into jobs, and its jobs into results. */
export interface BatchPlan extends Obstacles, Pick<JobSpec, 'never_wait'> {
  defaults?: JobFields;
  overrides?: JobFields;
  /** The configuration as it was at submission, so that a later change to it alters no row. */
  settings: Settings;
  columns: ResultColumns;
}

/** What a batch gives back unchanged. */
export interface AboutBatch {
  metadata: JsonObject;
  webhook_url: string | null;
}

/** `data` is a stored `RowData`. */
export function jobOfRow(data: string, { defaults, overrides, settings }: BatchPlan): ResolvedJob {
  const { fields = {}, input } = parseJson<Partial<RowData>>(data);
  return decideFields(fields, { defaults, overrides, input }, settings);
}
