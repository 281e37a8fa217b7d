import type { Dispatcher } from 'undici';
import { DEMO_BASE_URL } from '../../shared/config/built-in-providers.js';
import type { Config, ProviderConfig } from '../../shared/config/config.js';
import { splitModel } from '../../shared/pricing/prices.js';
import type { Model } from '../agent/model-port.js';
import { openConnections } from '../connections.js';
import { chatProtocol } from './chat/protocol.js';
import { demoFetch } from './demo/demo-server.js';
import type { Protocol } from './protocol.js';
import { type Provider, ProviderModel } from './provider-model.js';
import { RefusedFields } from './refused-fields.js';
import { responsesProtocol } from './responses/protocol.js';
import { headersFor, ProviderClient } from './transport/provider-client.js';
import { undiciFetch } from './transport/undici-fetch.js';

const PROTOCOLS: Record<ProviderConfig['api'], Protocol> = { chat: chatProtocol, responses: responsesProtocol };

/** Every model of the providers that are switched on, over one pool of connections. */
export class Models {
  private readonly dispatcher: Dispatcher;
  private readonly providers = new Map<string, Provider>();

  constructor(private readonly config: Config) {
    this.dispatcher = openConnections(config);
    for (const [name, provider] of config.providers) {
      const protocol = PROTOCOLS[provider.api];
      const headers = headersFor(protocol.headers(provider), provider.headers);
      const fetch = provider.base_url === DEMO_BASE_URL ? demoFetch : undiciFetch(this.dispatcher, headers);
      this.providers.set(name, {
        name,
        config: provider,
        protocol,
        client: new ProviderClient(provider.base_url, fetch),
        refusedFields: new RefusedFields(provider.base_url),
        secrets: config.secrets,
      });
    }
  }

  /** For one run of a job. Null when the model's provider is not switched on. */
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
