import { lookup } from 'node:dns';
import type { LookupFunction } from 'node:net';
import { Webhook } from 'standardwebhooks';
import { Agent, request } from 'undici';
import { isAllowedHost, isPublicAddress, namesPrivateHost } from '../../shared/domain/webhook-address.js';

const TIMEOUT_MS = 15_000;

/** `refused` is final; `failed` is worth another attempt. */
export type Delivery = { kind: 'delivered' } | { kind: 'failed' | 'refused'; reason: string };

const NOT_PUBLIC: Delivery = { kind: 'refused', reason: 'The host is not public, and not in webhooks.allow_hosts.' };

class PrivateAddress extends Error {}

/** The socket connects to the very addresses that were checked, so a name cannot change its answer in between. */
const lookUpPublic: LookupFunction = (hostname, options, done) => {
  lookup(hostname, { ...options, all: true }, (error, addresses) => {
    const refusal = addresses?.every(({ address }) => isPublicAddress(address)) ? null : new PrivateAddress();
    done(error ?? refusal, addresses);
  });
};

/** Makes single attempts: signed, to a permitted address, following no redirect. */
export class WebhookSender {
  private readonly signer: Webhook;
  private readonly anywhere = new Agent();
  // With autoSelectFamily the socket asks for a list of addresses, which is what the lookup gives.
  private readonly publicOnly = new Agent({ connect: { lookup: lookUpPublic, autoSelectFamily: true } });

  constructor(
    secret: string,
    private readonly allowHosts: string[],
  ) {
    this.signer = new Webhook(secret);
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
      // In Standard Webhooks, 410 is how a receiver asks for no more.
      return { kind: status === 410 ? 'refused' : 'failed', reason: `The receiver answered HTTP ${status}.` };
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
