import OpenAI from 'openai';
import { expect } from 'vitest';
import { MODEL, type Pool, startPool } from './pool.js';

const KEYS = ['main', 'other', 'pages', 'poor'] as const;
export const WEATHER = { type: 'function', function: { name: 'weather', parameters: { type: 'object' } } } as const;
export const never = () => new Promise<never>(() => {});

/** The key `poor` can pay for nothing. `refund` needs an approval, and `ask_clerk` can reach it. */
export function startKeyedPool() {
  return startPool({
    env: { STIPEND_API_KEY: 'key-of-admin-0123456789' },
    config: {
      keys: KEYS.map((name) => ({
        name,
        key: `key-of-${name}-0123456789`,
        budget: name === 'poor' ? { usd: 0.000001, per: 'day' } : undefined,
      })),
      tools: {
        refund: { agent: 'plain', description: 'Refunds.', approval: true },
        ask_clerk: { agent: 'clerk', description: 'Asks the clerk.' },
      },
      agents: { plain: { model: MODEL }, clerk: { model: MODEL, tools: ['refund'] } },
    },
  });
}

export function openAiClient(pool: Pick<Pool, 'url'>, key: string, options = {}) {
  return new OpenAI({ baseURL: `${pool.url}/openai/v1`, apiKey: `key-of-${key}-0123456789`, ...options });
}

export const chatBody = (content: string, more = {}) => ({
  model: MODEL,
  messages: [{ role: 'user' as const, content }],
  ...more,
});

export const refusalOf = (request: Promise<unknown>) =>
  request.then(
    () => expect.unreachable(),
    (error) => error,
  );
