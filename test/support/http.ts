export type HttpClient = ReturnType<typeof httpClient>;
type HeaderValues = Record<string, string>;

/** Text, bytes and forms are sent as they are, and anything else as JSON. A JSON reply is parsed; any other is text. */
export function httpClient(url: string, key?: string) {
  async function request(method: string, path: string, body?: unknown, headers: HeaderValues = {}) {
    const isRaw = typeof body === 'string' || body instanceof Uint8Array || body instanceof FormData;
    const sent = new Headers(key ? { authorization: `Bearer ${key}` } : {});
    if (body !== undefined && !(body instanceof FormData)) sent.set('content-type', 'application/json');
    for (const [name, value] of Object.entries(headers)) sent.set(name, value);
    const response = await fetch(url + path, { method, headers: sent, body: isRaw ? body : JSON.stringify(body) });
    const text = await response.text();
    const isJson = text !== '' && /^application\/json(;|$)/.test(response.headers.get('content-type') ?? '');
    return { status: response.status, body: isJson ? JSON.parse(text) : text, headers: response.headers };
  }
  return {
    request,
    get: (path: string, headers?: HeaderValues) => request('GET', path, undefined, headers),
    post: (path: string, body?: unknown, headers?: HeaderValues) => request('POST', path, body, headers),
    put: (path: string, body?: unknown, headers?: HeaderValues) => request('PUT', path, body, headers),
    delete: (path: string, headers?: HeaderValues) => request('DELETE', path, undefined, headers),
  };
}
