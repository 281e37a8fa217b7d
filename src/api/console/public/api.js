import { parseJson } from './format.js';

const TIMEOUT_MS = 30_000;

/** Without any password in the address, which `fetch` would refuse. */
export const ROOT = location.origin + location.pathname;

/** `status` is 0 when no answer came. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  return request(`${path}?${new URLSearchParams(given)}`);
}

export function post(path, body = {}) {
  return request(path, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
}

async function request(path, options) {
  let response;
  let body;
  try {
    response = await fetch(new URL(path, ROOT), { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    body = parseJson(await response.text());
  } catch {
    throw new ApiError(0, 'Stipend cannot be reached.');
  }
  if (!response.ok) throw new ApiError(response.status, body.error?.message ?? `The answer was ${response.status}.`);
  return body;
}
