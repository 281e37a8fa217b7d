import { DEMO_BASE_URL } from '../../shared/config/built-in-providers.js';
import type { Config } from '../../shared/config/config.js';
import { splitModel } from '../../shared/pricing/prices.js';
import type { Model } from '../agent/model-port.js';
import { chatProtocol } from './chat.js';
import { demoFetch } from './demo/demo-server.js';
import { ProviderClient } from './provider-client.js';
import { type Provider, ProviderModel } from './provider-model.js';
import { createDispatcher, undiciFetch } from './undici-fetch.js';

/** Every model of the providers that are switched on, over one pool of connections. */
export class Models {
  private readonly dispatcher = createDispatcher();
  private readonly providers = new Map<string, Provider>();

  constructor(private readonly config: Config) {
    for (const [name, provider] of config.providers) {
      const fetch = provider.base_url === DEMO_BASE_URL ? demoFetch : undiciFetch(this.dispatcher);
      this.providers.set(name, {
        name,
        config: provider,
        client: new ProviderClient(provider, fetch),
        chat: chatProtocol(provider),
        secrets: config.secrets,
      });
    }
  }

  /** Null when the model's provider is not switched on. */
  get(model: string): Model | null {
    const { provider: providerName, name } = splitModel(model, this.config);
    const provider = this.providers.get(providerName);
    return provider ? new ProviderModel(provider, name) : null;
  }

  /** Ends any call that is still in flight. */
  close(): Promise<void> {
    return this.dispatcher.destroy();
  }
}
