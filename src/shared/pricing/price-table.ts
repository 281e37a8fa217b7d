import { calcPrice, findProvider, type ModelPrice } from '@pydantic/genai-prices';
import { BUILT_IN_PROVIDERS } from '../config/built-in-providers.js';
import type { Config } from '../config/config.js';
import type { Tariff } from './price.js';

export interface TableEntry {
  /** The table's own name for the model. */
  id: string;
  tariffOf(tier: string | null): Tariff;
}

const LARGEST_GROK_WINDOW = 2_000_000;
const MINUTE_MS = 60_000;
/** How far ahead a change of price is allowed for: the next two hours, looked at each quarter of an hour. */
const LOOK_AHEAD_MS = Array.from({ length: 9 }, (_, quarter) => quarter * 15 * MINUTE_MS);

/** Looks a model up in the bundled table, with `overrides` laid over each of its rate cards. */
export function findInTable(provider: string, name: string, overrides: ModelPrice, config: Config): TableEntry | null {
  const providerId = tableIdOf(provider, config);
  const found = providerId ? calcPrice({}, name, { providerId }) : null;
  if (!found || !pricesText(found.model_price)) return null;

  const knownTiers = new Set(found.model.price_variants?.map((variant) => variant.when.service_tier));
  const tariffs = new Map<string | null, Tariff & { minute: number }>();

  function cardAt(timeMs: number, tier: string | null): ModelPrice {
    const priceContext = tier === null ? undefined : { service_tier: tier };
    return {
      ...calcPrice({}, name, { providerId, priceContext, timestamp: new Date(timeMs) })?.model_price,
      ...overrides,
    };
  }

  // The table's prices change on the minute, so it is asked once a minute and not on every turn.
  function tariffOf(named: string | null): Tariff {
    const tier = named !== null && knownTiers.has(named) ? named : null;
    const minute = Math.floor(Date.now() / MINUTE_MS);
    let tariff = tariffs.get(tier);
    if (tariff?.minute !== minute) {
      const cards = LOOK_AHEAD_MS.map((aheadMs) => cardAt(minute * MINUTE_MS + aheadMs, tier));
      const possible = [...new Map(cards.map((card) => [JSON.stringify(card), card])).values()];
      tariff = { minute, now: cards[0] as ModelPrice, possible };
      tariffs.set(tier, tariff);
    }
    return tariff;
  }

  return { id: found.model.id, tariffOf };
}

/** Grok's cap counts neither reasoning nor tool calls, so only its context window bounds them. */
export function uncappedTokensOf(name: string): number {
  const grok = /(?:^|\/)(grok-[^:]+)/.exec(name)?.[1];
  if (!grok) return 0;
  return calcPrice({}, grok, { providerId: 'x-ai' })?.model.context_window ?? LARGEST_GROK_WINDOW;
}

/** The address says who bills. A built-in provider at an unknown address is taken to be behind a proxy. */
function tableIdOf(provider: string, config: Config): string | undefined {
  const providerApiUrl = config.providers.get(provider)?.base_url;
  return findProvider({ providerApiUrl })?.id ?? BUILT_IN_PROVIDERS.get(provider)?.price_table_id ?? undefined;
}

/** An empty card is how the table says "free". One with only audio or page rates says nothing about tokens. */
function pricesText(card: ModelPrice): boolean {
  return card.input_mtok !== undefined || Object.keys(card).length === 0;
}
