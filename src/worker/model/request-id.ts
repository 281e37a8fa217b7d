import type { Hide } from '../../shared/config/secrets.js';
import type { Received } from './outcome.js';
import { objectOr, stringOr } from './untrusted-json.js';

const HEADERS = ['x-request-id', 'request-id', 'apim-request-id', 'x-amzn-requestid'];
const AN_ID = /^[!-~]{1,128}$/;

/** The provider's name for a call: from a header, or else the id of its reply. */
export function requestIdIn({ headers, body }: Pick<Received, 'headers' | 'body'>, hide: Hide): string | undefined {
  const given = [...HEADERS.map((name) => headers.get(name)), stringOr(objectOr(body).id)];
  const id = given.find((text) => text && AN_ID.test(text));
  return id && hide(id);
}
