import { Agent, buildConnector, type Dispatcher } from 'undici';
import type { Config } from '../shared/config/config.js';

const failuresToConnect = new WeakSet<object>();

/** Connections to providers or tools: as many as there are calls, and no time limit of their own once connected. */
export function openConnections(_config: Config, maxResponseSize?: number): Dispatcher {
  const connect = buildConnector({});
  return new Agent({
    headersTimeout: 0,
    bodyTimeout: 0,
    maxResponseSize,
    connect: (options, done) =>
      connect(options, (...result) => {
        if (result[0]) failuresToConnect.add(result[0]);
        done(...result);
      }),
  });
}

/** Only an error raised while connecting proves that nothing was sent: ECONNRESET, say, can also come afterwards. */
export function neverConnected(error: unknown): boolean {
  return error instanceof Error && failuresToConnect.has(error);
}
