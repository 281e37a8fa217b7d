import { BUILT_IN_PROVIDERS } from './built-in-providers.js';
import type { ModelConfig, ProviderConfig } from './config.js';
import { type Environment, keyVariable, urlVariable } from './environment.js';
import { Mistake, nearest } from './mistake.js';
import type { ConfigFile } from './schema.js';

const PROVIDER_DEFAULTS = {
  api: 'chat',
  output_cap_field: 'max_tokens',
  timeout_seconds: 600,
  outage_seconds: 600,
} as const;

/** The providers that are switched on: the file's own, and each built-in one that has its key or another address. */
export function resolveProviders(file: ConfigFile, env: Environment): Map<string, ProviderConfig> {
  const providers = new Map<string, ProviderConfig>();
  for (const [name, row] of BUILT_IN_PROVIDERS) {
    const { key_variable, url_variable, price_table_id: _, regional_hosts, is_imitated, ...builtIn } = row;
    const given = file.providers[name];
    const api_key = given?.api_key ?? (key_variable ? keyVariable(env, key_variable) : undefined);
    const base_url = given?.base_url ?? (url_variable ? urlVariable(env, url_variable) : undefined) ?? builtIn.base_url;
    const isMoved = base_url.replace(/\/+$/, '') !== builtIn.base_url.replace(/\/+$/, '');
    if (key_variable && !api_key && !isMoved) continue;
    const { hostname } = new URL(base_url);
    const isOwnHost = hostname === new URL(builtIn.base_url).hostname || regional_hosts?.test(hostname);
    // Imitators speak Chat Completions, and some ignore max_completion_tokens in silence, which would void the cap.
    const dialect = is_imitated && !isOwnHost ? {} : builtIn;
    const may_be_chat_only = (builtIn.api === 'messages' && !isOwnHost && !given?.api) || undefined;
    providers.set(name, { ...PROVIDER_DEFAULTS, ...dialect, ...given, base_url, api_key, may_be_chat_only });
  }
  for (const [name, given] of Object.entries(file.providers)) {
    if (BUILT_IN_PROVIDERS.has(name)) continue;
    if (!given.base_url) {
      const meant = nearest(name, [...BUILT_IN_PROVIDERS.keys()]);
      if (meant) throw new Mistake(['providers', name], `is not built in and has no base_url; did you mean ${meant}?`);
      throw new Mistake(
        ['providers', name, 'base_url'],
        'is missing; give the address, such as http://127.0.0.1:8000/v1.',
      );
    }
    providers.set(name, { ...PROVIDER_DEFAULTS, ...given, base_url: given.base_url });
  }
  return providers;
}

export function resolveModels(file: ConfigFile): Map<string, ModelConfig> {
  const providerNames = [...BUILT_IN_PROVIDERS.keys(), ...Object.keys(file.providers)];
  const models = new Map<string, ModelConfig>();
  for (const [written, model] of Object.entries(file.models)) {
    const name = providerNames.some((provider) => written.startsWith(`${provider}:`)) ? written : `openai:${written}`;
    if (models.has(name)) throw new Mistake(['models', written], `${name} is listed twice; keep one entry.`);
    models.set(name, model);
  }
  return models;
}
