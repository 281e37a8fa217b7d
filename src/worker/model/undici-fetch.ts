import { Agent, buildConnector, type Dispatcher, request } from 'undici';

export type Fetch = (url: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** Room for the longest replies when they are streamed, at some 300 bytes of framing for each token. */
export const MAX_REPLY_BYTES = 64 * 1024 * 1024;

/** No connection was made, so nothing was sent. */
export class NotConnected extends Error {
  // Not `cause`: the openai client drops any error whose message or cause speaks of a time-out.
  constructor(readonly reason: string) {
    super('No connection was made.');
  }
}

/** As many connections as there are calls, and no time limit of its own once connected. */
export function createDispatcher(): Dispatcher {
  const connect = buildConnector({});
  return new Agent({
    headersTimeout: 0,
    bodyTimeout: 0,
    maxResponseSize: MAX_REPLY_BYTES,
    connect: (options, done) =>
      connect(options, (error, socket) => {
        if (error) done(new NotConnected((error as NodeJS.ErrnoException).code ?? error.message), null);
        else done(null, socket);
      }),
  });
}

/**
 * As much of `fetch` as the openai client uses. Web streams and `Headers` cost more CPU than the rest of a call,
 * so the response has a Node stream and a Map in their place. Redirects are not followed.
 */
export function undiciFetch(dispatcher: Dispatcher): Fetch {
  return async (url, init = {}) => {
    const { statusCode, headers, body } = await request(url as string, {
      dispatcher,
      method: init.method as Dispatcher.HttpMethod,
      headers: init.headers as Record<string, string>,
      body: init.body as string,
      signal: init.signal,
    });
    const headerMap = new Map<string, string>();
    for (const name in headers) headerMap.set(name, String(headers[name]));
    return {
      url,
      ok: statusCode >= 200 && statusCode < 300,
      status: statusCode,
      headers: headerMap,
      body,
      text: () => body.text(),
      json: () => body.json(),
    } as unknown as Response;
  };
}
