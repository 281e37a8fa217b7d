import { CHARGES_FOR_WRITES } from '../../../shared/pricing/surcharges.js';
import { marked } from '../cache/marks.js';
import { promptOf } from '../instructions.js';
import type { Call } from '../protocol.js';

const BREAKPOINT = { prompt_cache_breakpoint: { mode: 'explicit' } };

/** The call with its cache plan written into its params and messages, in OpenAI's terms. */
export function withCacheFields(call: Call): Call {
  const { cache, model, request, refusedFields } = call;
  if (!cache?.key) return call;
  const params = { prompt_cache_key: cache.key, ...request.params };
  const isRefused = refusedFields.has('prompt_cache_options') || refusedFields.has('prompt_cache_breakpoint');
  if (isRefused || !CHARGES_FOR_WRITES.test(model)) return { ...call, request: { ...request, params } };

  // Left to itself, such a model charges for writing every request whole, whether or not it will be read.
  const prompt = promptOf(request);
  const writesWhole = cache.own.at(-1)?.index === prompt.length - 1;
  const places = writesWhole ? cache.shared : [...cache.shared, ...cache.own];
  return {
    ...call,
    request: {
      ...request,
      params: { ...params, prompt_cache_options: { mode: writesWhole ? 'implicit' : 'explicit' } },
      // Only a message can have a breakpoint, so the instructions travel as one.
      instructions: null,
      outputSchema: null,
      messages: marked(prompt, places, BREAKPOINT),
    },
  };
}
