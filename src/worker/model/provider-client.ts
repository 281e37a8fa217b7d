import OpenAI, { APIError } from 'openai';
import type { ProviderConfig } from '../../shared/config/config.js';
import type { Fetch } from './undici-fetch.js';

/** An error status with its whole body. The client's own errors keep only `error`, which many providers lack. */
export class StatusError extends APIError<number, Headers, undefined> {
  constructor(
    status: number,
    readonly body: unknown,
    headers: Headers,
  ) {
    super(status, undefined, undefined, headers);
  }
}

/** The openai client, bound to one provider's address and key and to nothing in the environment. */
export class ProviderClient extends OpenAI {
  private readonly headers: Record<string, string>;

  constructor(
    provider: ProviderConfig,
    private readonly send: Fetch,
  ) {
    // A retry inside the client would be a second call on one hold.
    super({ baseURL: provider.base_url.replace(/\/+$/, ''), apiKey: 'unused', maxRetries: 0, logLevel: 'off' });
    this.headers = {
      'content-type': 'application/json',
      accept: 'application/json',
      'user-agent': 'stipend',
      ...(provider.api_key && { authorization: `Bearer ${provider.api_key}` }),
    };
  }

  /** The client's own version builds the headers anew for each call, and adds those of OPENAI_CUSTOM_HEADERS. */
  override async buildRequest({
    path,
    body,
    signal,
  }: Parameters<OpenAI['buildRequest']>[0]): ReturnType<OpenAI['buildRequest']> {
    const headers = this.headers as unknown as Headers;
    const req = { method: 'POST', headers, body: JSON.stringify(body), signal };
    return { req, url: this.baseURL + path, timeout: 0 };
  }

  /** The client's timer stops at the headers. The caller's signal also covers the body, so it is the only one. */
  override fetchWithTimeout(url: string, init: RequestInit | undefined): Promise<Response> {
    return this.send(url, init);
  }

  protected override makeStatusError(
    status: number,
    json: unknown,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return new StatusError(status, json ?? text, headers);
  }
}
