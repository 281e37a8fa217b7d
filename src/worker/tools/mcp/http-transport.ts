import { type FetchLike, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { type Dispatcher, fetch, type RequestInit } from 'undici';
import type { McpServer } from '../../../shared/config/config.js';
import { endpointOf } from '../network.js';

/** The code of the answer that is made up for a request whose stream ended without one. */
export const CUT_OFF = -32_099;

type SendArguments = Parameters<StreamableHTTPClientTransport['send']>;

export class HttpTransport extends StreamableHTTPClientTransport {
  constructor(server: Extract<McpServer, { url: string }>, dispatcher: Dispatcher) {
    const { url, headers } = endpointOf(server.url, server.headers);
    // Node's own fetch would end every call at 300 s, and could not tell a failure to connect from a cut.
    const fetchThrough = (address: string | URL, init?: RequestInit): Promise<unknown> =>
      fetch(address, { ...init, dispatcher });
    super(url, { requestInit: { headers }, fetch: fetchThrough as FetchLike });
  }

  /** The client would wait out the whole time-out for a server that has died. It ignores a second answer. */
  override send(message: SendArguments[0], options?: SendArguments[1]): Promise<void> {
    if (!('method' in message && 'id' in message)) return super.send(message, options);
    const onRequestStreamEnd = (): void =>
      this.onmessage?.({
        jsonrpc: '2.0',
        id: message.id,
        error: { code: CUT_OFF, message: 'The answer was cut off.' },
      });
    return super.send(message, { ...options, onRequestStreamEnd });
  }
}
