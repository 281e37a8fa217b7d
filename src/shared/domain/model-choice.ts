import type { Job } from './job.js';
import type { JobSpec } from './job-request.js';

/** The configured provider that a model names, if any. */
export function providerNamed(model: string, providers: readonly string[] = []): string | null {
  return providers.find((name) => model.startsWith(`${name}:`)) ?? null;
}

/** The job as each of its models would run it: its own, and then its fallbacks. */
export function withEachModel(spec: JobSpec): [JobSpec, ...JobSpec[]] {
  const fallbacks = [...new Set(spec.fallback_models)].filter((model) => model !== spec.model);
  return [
    spec,
    ...fallbacks.map((model) => ({ ...spec, model, provider: providerNamed(model, spec.fallback_providers) })),
  ];
}

/** A job may write its model without the provider. */
function isNamed(answeredBy: string | null, model: string): boolean {
  return answeredBy === model || answeredBy === `openai:${model}`;
}

/** Whether this is the job's own model or one of its fallbacks. */
export function allowsModel({ model, fallback_models }: JobSpec, answeredBy: string): boolean {
  return [model, ...(fallback_models ?? [])].some((allowed) => isNamed(answeredBy, allowed));
}

/** Null where the job's own model gave the last reply. */
export function fallbackThatAnswered({ model, answered_by }: Job): string | null {
  return isNamed(answered_by, model) ? null : answered_by;
}
