import type { ModelPrice } from '@pydantic/genai-prices';
import { BUILT_IN_PROVIDERS } from '../config/built-in-providers.js';
import type { Config, ModelConfig } from '../config/config.js';
import type { JsonObject } from '../domain/messages.js';
import { NANOS_PER_USD, roundUp } from '../domain/money.js';
import { type Price, priceFrom } from './price.js';
import { findInTable, uncappedTokensOf } from './price-table.js';

export type { Price };

export interface ModelInfo {
  /** For metrics. It comes from the configuration or the price table, so a made-up name adds no series. */
  label: string;
  /** As configured. */
  maxOutputTokens: number | undefined;
  /** The most output that can be billed beyond the cap. */
  uncappedTokens: number;
  /** Null when unknown. */
  price: Price | null;
  /** A job's params, with whatever makes the provider keep to this price. `heldInput` is null where no cap is sent. */
  paramsAtPrice(params: JsonObject, heldInput: number | null): JsonObject;
}

const MAX_CACHED_MODELS = 1000;
const DEMO_MODEL = 'demo:agent';
const DEMO_RATES: ModelPrice = { input_mtok: 2, output_mtok: 10 };

export function splitModel(model: string, config: Config): { provider: string; name: string } {
  const colon = model.indexOf(':');
  const provider = model.slice(0, Math.max(colon, 0));
  return config.providers.has(provider) || BUILT_IN_PROVIDERS.has(provider)
    ? { provider, name: model.slice(colon + 1) }
    : { provider: 'openai', name: model };
}

export class Prices {
  private readonly cache = new Map<string, ModelInfo>();

  constructor(private readonly config: Config) {}

  of(model: string): ModelInfo {
    let info = this.cache.get(model);
    if (!info) {
      if (this.cache.size >= MAX_CACHED_MODELS) this.cache.clear();
      info = this.lookUp(model);
      this.cache.set(model, info);
    }
    return info;
  }

  private lookUp(model: string): ModelInfo {
    const { provider, name } = splitModel(model, this.config);
    const fullName = `${provider}:${name}`;
    const configured = this.config.models.get(fullName);
    const overrides = ratesOf(configured ?? {});
    const entry = findInTable(provider, name, overrides, this.config);

    let price: Price | null = null;
    // A whole price of the user's own stands alone: the table's discounts belong to another price.
    if ('input_mtok' in overrides && 'output_mtok' in overrides) price = fixedPrice(overrides);
    else if (provider === 'ollama') price = fixedPrice(overrides);
    else if (fullName === DEMO_MODEL) price = fixedPrice({ ...DEMO_RATES, ...overrides });
    else if (entry) price = priceFrom(entry.tariffOf);

    const tableLabel = entry ? `${provider}:${entry.id}` : 'other';
    return {
      label: configured || fullName === DEMO_MODEL ? fullName : tableLabel,
      maxOutputTokens: configured?.max_output_tokens,
      uncappedTokens: uncappedTokensOf(name),
      price,
      paramsAtPrice: (params, heldInput) =>
        provider === 'openrouter' && price && heldInput !== null ? withPriceLimit(params, price, heldInput) : params,
    };
  }
}

function ratesOf(model: ModelConfig): ModelPrice {
  const rates = {
    input_mtok: model.input_usd_per_mtok,
    cache_read_mtok: model.cached_input_usd_per_mtok,
    cache_write_mtok: model.cache_write_usd_per_mtok,
    output_mtok: model.output_usd_per_mtok,
  };
  return Object.fromEntries(Object.entries(rates).filter(([, rate]) => rate !== undefined));
}

function fixedPrice(card: ModelPrice): Price {
  const tariff = { now: card, possible: [card] };
  return priceFrom(() => tariff);
}

/** OpenRouter picks among a model's hosts, some dearer than its listed price, unless it is told the most to pay. */
function withPriceLimit(params: JsonObject, price: Price, inputTokens: number): JsonObject {
  const { inputNanos, nanosPerOutputToken } = price.dearest(inputTokens, null);
  const max_price = { prompt: usdPerMtok(inputNanos / inputTokens), completion: usdPerMtok(nanosPerOutputToken) };
  return { ...params, provider: { max_price, ...(params.provider as JsonObject | undefined) } };
}

function usdPerMtok(nanosPerToken: number): number {
  return roundUp(nanosPerToken) / (NANOS_PER_USD / 1e6);
}
