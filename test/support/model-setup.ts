import { BUILT_IN_PROVIDERS } from '../../src/shared/config/built-in-providers.js';
import type { Config, ModelConfig, ProviderConfig } from '../../src/shared/config/config.js';
import type { FunctionTool, JsonObject } from '../../src/shared/domain/messages.js';
import type { ModelRequest } from '../../src/worker/agent/model-port.js';

/** The parts of a configuration that models and prices read. */
export function configWith(
  providers: Record<string, Partial<ProviderConfig>>,
  models: Record<string, ModelConfig> = {},
): Config {
  const defaults = { api: 'chat', output_cap_field: 'max_tokens', timeout_seconds: 600 };
  return {
    providers: new Map(
      Object.entries(providers).map(([name, given]) => [
        name,
        { ...defaults, base_url: BUILT_IN_PROVIDERS.get(name)?.base_url, ...given },
      ]),
    ),
    models: new Map(Object.entries(models)),
    secrets: Object.values(providers).flatMap((provider) => provider.api_key ?? []),
  } as Config;
}

export function requestWith(fields: Partial<ModelRequest> = {}): ModelRequest {
  return {
    instructions: null,
    messages: [{ role: 'user', content: 'Hello' }],
    tools: [],
    toolsOff: false,
    outputSchema: null,
    params: {},
    maxOutputTokens: null,
    ...fields,
  };
}

export function toolNamed(name: string, parameters?: JsonObject): FunctionTool {
  return { type: 'function', function: { name, parameters } };
}
