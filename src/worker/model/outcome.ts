import { stringifyJson } from '../../shared/domain/json.js';
import type { ModelReply } from '../agent/model-port.js';
import { retryAfterMs } from './faults/retry-after.js';
import { statusImpliedBy, troubleOf } from './faults/sort.js';
import type { Trouble } from './faults/trouble.js';
import { complaintIn } from './openai-style/complaint.js';
import type { Asked, Complaint, Protocol } from './protocol.js';
import { TURNED_AWAY } from './provider-words.js';
import { toReply } from './reply.js';
import type { ResponseHeaders } from './transport/read-body.js';
import { objectOr } from './untrusted-json.js';

/** What came back for a call, however it travelled. */
export interface Received {
  status: number;
  headers: ResponseHeaders;
  /** JSON, or else text. */
  body: unknown;
  /** Only a stream shows whether the model had begun. */
  hadOutput?: boolean;
}

export function outcomeOf(protocol: Protocol, call: Asked, received: Received): ModelReply | Trouble {
  const { status, headers, body } = received;
  if (status >= 300 && status < 400) {
    const said = `answered ${status}: a redirect to ${headers.get('location')?.split('?')[0]}, which is not followed. Check its base_url.`;
    return { fault: 'every_job', code: `http_${status}`, said, mayBeBilled: false };
  }
  const fields = objectOr(Array.isArray(body) ? body[0] : body);
  const billing = protocol.billing(fields);
  const found = status >= 400 ? complaintIn(body) : protocol.read(fields);
  if (!found) {
    const said = `sent no usable reply: ${typeof body === 'string' ? body : stringifyJson(body)}`;
    return { fault: 'transient', code: 'unreadable_reply', said, mayBeBilled: true, billing };
  }
  if (found.kind === 'complaint') {
    return { ...troubleIn(found, call, received), retryAfterMs: retryAfterMs(found, headers), billing };
  }
  const { maxOutputTokens: asked, tools } = call.request;
  const cap = asked === null ? null : { asked, sent: Math.max(asked, protocol.leastCap) };
  return toReply(found, billing, cap, tools.length > 0);
}

function troubleIn(complaint: Complaint, call: Asked, { status, hadOutput }: Received): Trouble {
  if (status >= 400) {
    const trouble = troubleOf(complaint, status, call);
    return { ...trouble, said: `answered ${status}: ${trouble.said}` };
  }
  // Before any output, an error costs what it would as a status.
  const implied = statusImpliedBy(complaint);
  const trouble = troubleOf(complaint, implied, call);
  const mayBeBilled = trouble.mayBeBilled || (hadOutput ?? !TURNED_AWAY.includes(implied));
  return { ...trouble, said: `reported an error: ${trouble.said}`, mayBeBilled };
}
