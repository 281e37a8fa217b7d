import { lookup } from 'node:dns/promises';
import { Webhook } from 'standardwebhooks';
import { Agent, request } from 'undici';
import type { ProxyConfig } from '../../shared/config/config.js';
import { isAllowedHost, isPublicAddress, namesPrivateHost } from '../../shared/domain/webhook-address.js';
import { connectorThrough, type Resolve } from '../connections.js';

const TIMEOUT_MS = 15_000;

/** `refused` is final; `failed` is worth another attempt. `status` is there if the receiver answered. */
export type Delivery =
  { kind: 'delivered' } | { kind: 'failed' | 'refused'; reason: string; status?: number; retryAfterMs?: number };

const NOT_PUBLIC: Delivery = { kind: 'refused', reason: 'The host is not public, and not in webhooks.allow_hosts.' };
/** In Standard Webhooks, this is how a receiver asks for no more. */
export const GONE = 410;

class PrivateAddress extends Error {}

/** The connection goes to the very addresses that were checked, so a name cannot change its answer in between. */
const resolvePublic: Resolve = async (hostname) => {
  const addresses = await lookup(hostname, { all: true });
  if (!addresses.every(({ address }) => isPublicAddress(address))) throw new PrivateAddress();
  return addresses;
};

/** Makes single attempts: signed, to a permitted address, following no redirect. */
export class WebhookSender {
  private readonly signer: Webhook;
  private readonly anywhere: Agent;
  private readonly publicOnly: Agent;

  constructor(
    secret: string,
    private readonly allowHosts: string[],
    proxy: ProxyConfig | undefined,
  ) {
    this.signer = new Webhook(secret);
    this.anywhere = new Agent({ connect: connectorThrough(proxy) });
    this.publicOnly = new Agent({ connect: connectorThrough(proxy, resolvePublic) });
  }

  async send(id: string, url: URL, body: string): Promise<Delivery> {
    const allowed = isAllowedHost(url, this.allowHosts);
    // A literal address is never looked up.
    if (!allowed && namesPrivateHost(url)) return NOT_PUBLIC;
    const now = new Date();
    try {
      const response = await request(url, {
        method: 'POST',
        body,
        headers: {
          'content-type': 'application/json',
          'user-agent': 'stipend',
          'webhook-id': id,
          'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
          'webhook-signature': this.signer.sign(id, now, body),
        },
        dispatcher: allowed ? this.anywhere : this.publicOnly,
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      await response.body.dump();
      const status = response.statusCode;
      if (status < 300) return { kind: 'delivered' };
      return {
        kind: status === GONE ? 'refused' : 'failed',
        reason: `The receiver answered HTTP ${status}.`,
        status,
        retryAfterMs: retryAfterMs(String(response.headers['retry-after'])),
      };
    } catch (error) {
      if (error instanceof PrivateAddress) return NOT_PUBLIC;
      const { code, name } = error as NodeJS.ErrnoException;
      return { kind: 'failed', reason: `The receiver did not answer (${typeof code === 'string' ? code : name}).` };
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.anywhere.destroy(), this.publicOnly.destroy()]);
  }
}

/** The header holds seconds or a date. */
function retryAfterMs(header: string): number | undefined {
  const waitMs = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return waitMs > 0 ? Math.ceil(waitMs) : undefined;
}
