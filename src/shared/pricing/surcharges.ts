import type { JobSpec } from '../domain/job-request.js';
import { isJsonObject } from '../domain/json.js';

export interface Surcharge {
  /** On every rate. */
  factor: number;
  /** The least that writing to the cache costs, as a multiple of the input rate. */
  cacheWriteFactor: number;
  /** It says where it is to run, and so leaves that to no setting of the account. */
  namesRegion?: boolean;
}

/** OpenAI's models from GPT-5.6, which charge for what they write to their cache. */
export const CHARGES_FOR_WRITES = /gpt-(5\.([6-9]|\d\d)|[6-9])/;
/** Multiples of the input rate for writing a cache, for five minutes and for an hour. */
export const WRITE_FACTORS = { usual: 1.25, hour: 2 };

export const US_FACTOR = 1.1;

/** Params that change the rates, with each value whose price is known. */
const SURCHARGES: ({ param: string; value: string; models?: RegExp } & Partial<Surcharge>)[] = [
  { param: 'inference_geo', value: 'global' },
  { param: 'inference_geo', value: 'us', factor: US_FACTOR },
  { param: 'speed', value: 'standard' },
  { param: 'speed', value: 'fast', models: /claude-opus-(4[-.]8|5(?![-.]\d\b))/, factor: 2 },
  { param: 'cache_control.ttl', value: '5m' },
  { param: 'cache_control.ttl', value: '1h', cacheWriteFactor: WRITE_FACTORS.hour },
  { param: 'prompt_cache_options.ttl', value: '30m' },
  { param: 'prompt_cache_options.ttl', value: '12h', cacheWriteFactor: 2.5 },
];
const PARAMS = [...new Set(SURCHARGES.map(({ param }) => param))];

/** What a job's request adds to the listed rates. `unpriced` names a param whose value has no known price. */
export function surchargeOf({ model, params, messages, tools }: JobSpec): Surcharge & { unpriced?: string } {
  const parts = messages.flatMap(({ content }) => (Array.isArray(content) ? content : []));
  // A lifetime for the cache can also be asked for at any of these.
  const marked = [...messages, ...parts, ...tools].filter((place) => isJsonObject(place) && 'cache_control' in place);
  const total: Surcharge & { unpriced?: string } = {
    factor: 1,
    cacheWriteFactor: 0,
    namesRegion: Boolean(params.inference_geo),
  };
  const places = [params, ...marked];
  for (const param of PARAMS) {
    for (const value of new Set(places.map((place) => valueAt(place, param)))) {
      if (value === undefined || value === null) continue;
      const known = SURCHARGES.find(
        (row) => row.param === param && row.value === value && (row.models?.test(model) ?? true),
      );
      if (!known) total.unpriced ??= param;
      total.factor *= known?.factor ?? 1;
      total.cacheWriteFactor = Math.max(total.cacheWriteFactor, known?.cacheWriteFactor ?? 0);
    }
  }
  return total;
}

/** `path` is keys joined by dots. */
export function valueAt(source: unknown, path: string): unknown {
  if (!isJsonObject(source)) return undefined;
  const dot = path.indexOf('.');
  return dot < 0 ? source[path] : valueAt(source[path.slice(0, dot)], path.slice(dot + 1));
}
