import type { Dispatcher } from 'undici';
import { DEMO_BASE_URL } from '../../shared/config/built-in-providers.js';
import type { Config, ProviderConfig } from '../../shared/config/config.js';
import { hiderOf, secretsInContent } from '../../shared/config/secrets.js';
import { splitModel } from '../../shared/pricing/prices.js';
import type { Model } from '../agent/model-port.js';
import { openConnections } from '../connections.js';
import { anthropicBatches } from './batch-api/anthropic-batches.js';
import type { BatchApi } from './batch-api/batch-api.js';
import { openAiBatches } from './batch-api/openai-batches.js';
import { CachePlanner, steersCache } from './cache/cache-planner.js';
import { AN_HOUR, HALF_AN_HOUR } from './cache/lifetimes.js';
import { LiveCache } from './cache/live-cache.js';
import { chatProtocol } from './chat/protocol.js';
import { refusedFieldsAt } from './concessions.js';
import { demoBatches } from './demo/demo-batches.js';
import { postToDemo } from './demo/demo-server.js';
import { type Gateway, GatewayModel } from './gateway-model.js';
import { messagesProtocol } from './messages/protocol.js';
import type { Protocol } from './protocol.js';
import { type Provider, ProviderModel } from './provider-model.js';
import { responsesProtocol } from './responses/protocol.js';
import { headersFor } from './transport/headers.js';
import { type Post, postTo } from './transport/post.js';
import { ProviderRoutes } from './transport/provider-routes.js';

const PROTOCOLS: Record<ProviderConfig['api'], Protocol> = {
  chat: chatProtocol,
  responses: responsesProtocol,
  messages: messagesProtocol,
};

/** Every model of the providers that are switched on, over one pool of connections. */
export class Models {
  private readonly dispatcher: Dispatcher;
  private readonly providers = new Map<string, Provider>();
  private readonly gateways = new Map<string, Gateway & { chat: Provider }>();

  constructor(private readonly config: Config) {
    this.dispatcher = openConnections(config);
    for (const [name, provider] of config.providers) {
      this.providers.set(name, this.open(name, provider));
      if (!provider.may_be_chat_only) continue;
      this.gateways.set(name, { chat: this.open(name, { ...provider, api: 'chat', caching: false }) });
    }
  }

  /** For one run of a job. Null when the model's provider is not switched on. */
  get(model: string): Model | null {
    const { provider: providerName, name } = splitModel(model, this.config);
    const provider = this.providers.get(providerName);
    if (!provider) return null;
    const own = new ProviderModel(provider, name);
    const gateway = this.gateways.get(providerName);
    return gateway ? new GatewayModel(own, new ProviderModel(gateway.chat, name), gateway) : own;
  }

  /** The same on the batch tier. */
  deferred(model: string): ProviderModel | null {
    const { provider: providerName, name } = splitModel(model, this.config);
    const provider = this.providers.get(providerName);
    return provider ? new ProviderModel(provider, name) : null;
  }

  /** Null when the model's provider is not switched on. */
  batchApiOf(model: string): { provider: Provider; api: BatchApi } | null {
    const provider = this.providers.get(splitModel(model, this.config).provider);
    if (!provider) return null;
    const { config, protocol, routes } = provider;
    if (config.base_url === DEMO_BASE_URL) return { provider, api: demoBatches };
    return {
      provider,
      api: config.api === 'messages' ? anthropicBatches(routes) : openAiBatches(routes, protocol.path),
    };
  }

  /** Ends any call that is still in flight. */
  close(): Promise<void> {
    return this.dispatcher.destroy();
  }

  private connect({ base_url, headers }: ProviderConfig, ofProtocol: Record<string, string>): Post {
    return base_url === DEMO_BASE_URL ? postToDemo : postTo(base_url, headersFor(ofProtocol, headers), this.dispatcher);
  }

  private open(name: string, config: ProviderConfig): Provider {
    const protocol = PROTOCOLS[config.api];
    const { beta } = protocol;
    const post = this.connect(config, protocol.headers(config));
    const postWithBeta = beta ? this.connect(config, { ...protocol.headers(config), ...beta.headers }) : post;
    // Between slow rounds, five minutes would cost more than no cache.
    const roundsLifetime = config.api === 'messages' ? AN_HOUR : HALF_AN_HOUR;
    return {
      name,
      config,
      protocol,
      postFor: (body) => (beta?.isNeededBy(body) ? postWithBeta : post),
      refusedFields: refusedFieldsAt(config.base_url),
      cache: steersCache(config)
        ? { live: new LiveCache(config), rounds: new CachePlanner(config, roundsLifetime) }
        : undefined,
      secrets: this.config.secrets,
      hideInContent: hiderOf(secretsInContent(this.config.secrets)),
      routes: new ProviderRoutes(this.dispatcher, config, protocol),
    };
  }
}
