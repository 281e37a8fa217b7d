import { withoutSecrets } from '../../shared/config/secrets.js';
import type { Settlement } from '../../shared/domain/calls.js';
import { stringifyJson } from '../../shared/domain/json.js';
import type { ReturnedEntry } from '../../shared/domain/log.js';
import { billOf } from '../agent/bill.js';
import type { Billing, ModelReply } from '../agent/model-port.js';
import type { CallReceived, CallResult } from '../model/batch-api/batch-api.js';
import { NO_BILL, type Trouble } from '../model/faults/trouble.js';
import { replyWithoutSecrets } from '../model/hide-secrets.js';
import { outcomeOf } from '../model/outcome.js';
import type { Provider } from '../model/provider-model.js';
import { requestIdIn } from '../model/request-id.js';
import type { ProviderContext } from './context.js';
import type { Answer, Terms } from './deferral.js';

const MAX_SAID_LENGTH = 2000;

/** What a deferred call's job is to get. With no entry, it makes the call afresh. */
export interface Result {
  settlement: Omit<Settlement, 'hold'>;
  entry?: ReturnedEntry & { answer: Answer };
}

export const NOT_SENT = stringifyJson({ settlement: {} } satisfies Result);
export const LOST = stringifyJson({ settlement: { unconfirmed: true } } satisfies Result);

/** Judged as if it had come at once, but for this: a batch API bills only the calls that succeeded. */
export function judge(provider: Provider, received: CallReceived, terms?: Terms): ModelReply | Trouble {
  const request = { maxOutputTokens: terms?.sentCap ?? null, params: {}, tools: { length: terms?.tools ?? 0 } };
  const outcome = outcomeOf(
    provider.protocol,
    { provider: provider.config, request },
    { headers: new Map(), ...received },
  );
  if ('message' in outcome) return replyWithoutSecrets(outcome, provider.hideInContent);
  return safeToStore(provider, { ...outcome, mayBeBilled: outcome.mayBeBilled && received.status < 300 });
}

export function safeToStore({ secrets, hideInContent }: Provider, trouble: Trouble): Trouble {
  const said = withoutSecrets(trouble.said, secrets).slice(0, MAX_SAID_LENGTH).toWellFormed();
  // A secret that was split at its dashes would no longer be recognised.
  const fieldsNamed = trouble.fieldsNamed?.filter((word) => said.includes(word) && hideInContent(word) === word);
  return { ...trouble, said, code: withoutSecrets(trouble.code, secrets), fieldsNamed };
}

export function resultOf(
  { resolver, provider }: ProviderContext,
  model: string,
  { cap, asked, handover }: Terms,
  outcome: ModelReply | Trouble,
  heard?: CallResult,
): string {
  const isReply = 'message' in outcome;
  const { usage, reportedCostUsd }: Billing = isReply ? outcome : (outcome.billing ?? NO_BILL);
  const requestId = requestIdIn({ headers: new Map(), body: undefined, ...heard }, provider.hideInContent);
  const { price } = resolver.prices.of(model, 'batch');
  const billing = { usage, reportedCostUsd, requestId, serviceTier: 'batch' };
  const { settlement, cost } = billOf('', billing, isReply || outcome.mayBeBilled, price, asked);
  if (isReply && outcome.finish === 'length' && cap !== null) settlement.was_cut = true;
  const is_fault = !isReply && outcome.fault === 'every_job';
  return stringifyJson({
    settlement,
    entry: { type: 'model.returned', cap, cost, is_fault, answer: { handover, outcome } },
  } satisfies Result);
}
