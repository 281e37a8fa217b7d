import { type Call, type Reply, type StandInOptions, startStandIn } from './stand-in.js';
import { startStipend } from './stipend.js';

export const MODEL = 'stand-in:priced';

type Options = NonNullable<Parameters<typeof startStipend>[0]> & { standIn?: StandInOptions; provider?: object };

export type Pool = Awaited<ReturnType<typeof startPool>>;

/** Stipend and a stand-in provider. `MODEL`, the default, costs $2 and $10 per million; its other models have no price. */
export async function startPool({ standIn: standInOptions, provider, config = {}, ...options }: Options = {}) {
  const standIn = await startStandIn(standInOptions);
  const { providers, models, defaults, ...rest } = config as Record<string, object | undefined>;
  const stipend = await startStipend({
    ...options,
    config: {
      ...rest,
      providers: { 'stand-in': { base_url: standIn.url, ...provider }, ...providers },
      models: { [MODEL]: { input_usd_per_mtok: 2, output_usd_per_mtok: 10 }, ...models },
      defaults: { model: MODEL, ...defaults },
    },
  });
  return { ...stipend, standIn, stop: () => stipend.stop().finally(() => standIn.close()) };
}

/** A model that calls the built-in `demo_lookup` until its last turn. Each turn is 500 tokens in and 100 out: $0.002. */
export function takesTurns(turns: number | ((call: Call) => number), more: Reply = {}) {
  return (call: Call): Reply => ({
    inputTokens: 500,
    outputTokens: 100,
    ...(call.turn < (typeof turns === 'number' ? turns : turns(call))
      ? { toolCalls: [{ name: 'demo_lookup', arguments: { query: `turn ${call.turn}` } }] }
      : { text: `Answer to ${call.prompt}` }),
    ...more,
  });
}
