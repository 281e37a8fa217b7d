import type { ModelPrice } from '@pydantic/genai-prices';
import type { TokenUsage } from '../domain/job.js';
import { NANOS_PER_USD, type Nanos, roundUp } from '../domain/money.js';

export interface Price {
  free: boolean;
  /** The most that a call with up to this much input can cost. `inputNanos` includes any fee for the request. */
  dearest(inputTokens: number, requestedTier: string | null): { inputNanos: Nanos; nanosPerOutputToken: number };
  cost(usage: TokenUsage, servedTier: string | null, requestedTier: string | null): Nanos;
}

/** The rate cards of one service tier. */
export interface Tariff {
  now: ModelPrice;
  /** Every card that could be in force when a call that starts now is billed. */
  possible: ModelPrice[];
}

type Rate = ModelPrice[string];

const NANOS_PER_TOKEN_AT_A_DOLLAR_PER_MTOK = NANOS_PER_USD / 1e6;
const INPUT_RATES = ['input_mtok', 'cache_read_mtok', 'cache_write_mtok', 'cache_write_1h_mtok'];
const OUTPUT_RATES = ['output_mtok', 'output_reasoning_mtok'];

/** Does the price table's arithmetic for the four kinds of token that a turn uses, at a fraction of its cost. */
export function priceFrom(tariffOf: (tier: string | null) => Tariff): Price {
  const price: Price = {
    free: false,

    dearest(inputTokens, requestedTier) {
      // A provider may serve a call at its standard tier, whichever was asked for.
      const standard = tariffOf(null).possible;
      const cards = requestedTier === null ? standard : [...standard, ...tariffOf(requestedTier).possible];
      let inputNanos = 0;
      let nanosPerOutputToken = 0;
      for (const card of cards) {
        inputNanos = Math.max(inputNanos, inputTokens * highestRate(card, INPUT_RATES, inputTokens) + requestFee(card));
        nanosPerOutputToken = Math.max(nanosPerOutputToken, highestRate(card, OUTPUT_RATES, inputTokens));
      }
      return { inputNanos: roundUp(inputNanos), nanosPerOutputToken };
    },

    cost({ input, cached, cache_write, output }, servedTier, requestedTier) {
      const card = tariffOf(servedTier ?? requestedTier).now;
      return roundUp(
        (input - cached - cache_write) * nanosPerToken(card.input_mtok, input) +
          cached * nanosPerToken(card.cache_read_mtok ?? card.input_mtok, input) +
          cache_write * nanosPerToken(card.cache_write_mtok ?? card.input_mtok, input) +
          output * nanosPerToken(card.output_mtok, input) +
          requestFee(card),
      );
    },
  };
  const { inputNanos, nanosPerOutputToken } = price.dearest(1e9, null);
  return { ...price, free: inputNanos === 0 && nanosPerOutputToken === 0 };
}

/** Past a long-context threshold, every token of the call is billed at the higher rate. */
function nanosPerToken(rate: Rate, inputTokens: number): number {
  if (typeof rate !== 'object') return (rate ?? 0) * NANOS_PER_TOKEN_AT_A_DOLLAR_PER_MTOK;
  return nanosPerToken(rate.tiers.findLast((tier) => inputTokens > tier.start)?.price ?? rate.base, inputTokens);
}

function highestRate(card: ModelPrice, names: string[], inputBound: number): number {
  let highest = 0;
  for (const name of names) {
    const rate = card[name];
    highest = Math.max(highest, nanosPerToken(rate, 0));
    if (typeof rate !== 'object') continue;
    for (const tier of rate.tiers) {
      if (inputBound > tier.start) highest = Math.max(highest, nanosPerToken(tier.price, 0));
    }
  }
  return highest;
}

function requestFee({ requests_kcount: usdPerThousand }: ModelPrice): number {
  return typeof usdPerThousand === 'number' ? (usdPerThousand * NANOS_PER_USD) / 1000 : 0;
}
