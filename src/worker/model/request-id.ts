import type { Hide } from '../../shared/config/secrets.js';
import type { Received } from './outcome.js';
import { objectOr, stringOr } from './untrusted-json.js';

const HEADERS = ['x-request-id', 'request-id', 'apim-request-id', 'x-amzn-requestid'];
const AN_ID = /^[!-~]{1,128}$/;

/** The provider's name for a call: from a header, or else the id of its reply. */
export function requestIdIn({ headers, body }: Pick<Received, 'headers' | 'body'>, hide: Hide): string | undefined {
  for (const name of HEADERS) {
    const id = headers.get(name);
    if (id && AN_ID.test(id)) return hide(id);
  }
  const id = stringOr(objectOr(body).id);
  return AN_ID.test(id) ? hide(id) : undefined;
}
