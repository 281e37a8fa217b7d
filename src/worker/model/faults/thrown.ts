import { errors } from 'undici';
import { Refusal } from '../../../shared/domain/refusal.js';
import { neverConnected } from '../../connections.js';
import type { Trouble } from './trouble.js';

/** For a call that brought no whole body. */
export function troubleThrown(error: unknown): Trouble {
  const message = error instanceof Error ? error.message : String(error);
  if (neverConnected(error)) {
    const said = `could not be reached (${(error as NodeJS.ErrnoException).code ?? message}).`;
    return { fault: 'unreachable', code: 'unreachable', said, mayBeBilled: false };
  }
  if (error instanceof errors.InvalidArgumentError) {
    const said = `was not called: ${message}. Check its api_key, headers and base_url.`;
    return { fault: 'every_job', code: 'invalid_provider', said, mayBeBilled: false };
  }
  if (error instanceof Refusal) {
    const said = `sent a reply that is too large to read. ${message}`;
    return { fault: 'this_job', code: 'reply_too_large', said, mayBeBilled: true };
  }
  return { fault: 'transient', code: 'broken_reply', said: `broke off its reply: ${message}`, mayBeBilled: true };
}
