import { errors } from 'undici';
import type { JsonObject } from '../../shared/domain/messages.js';
import type { ModelFailure } from '../agent/model-port.js';
import { isObject, objectOr, objectsIn, stringOr } from './protocol.js';
import { StatusError } from './provider-client.js';
import { MAX_REPLY_BYTES, NotConnected } from './undici-fetch.js';

type Fault = ModelFailure['fault'];

/** A failure before its words are made safe to store. `said` follows the provider's name in a sentence. */
export interface Trouble {
  fault: Fault;
  code: string;
  said: string;
  mayBeBilled: boolean;
  retryAfterMs?: number | null;
}

/** A gateway gave up on a call that the model behind it may have finished. */
const MAY_BE_BILLED_STATUSES = new Set([502, 504, 524]);
const TRANSIENT_STATUSES = new Set([408, 409, 425, 498, 499]);
const CAP_STATUSES = new Set([400, 416, 422]);
const KEY_ADVICE = '(Correct its key, in the environment or as its api_key, and restart the workers.)';
const MAX_RETRY_AFTER_MS = 24 * 3600_000;

// Providers disagree on statuses: no credit is 400, 402, 403 or 429, and a wrong key can be 400.
// "Quota" and "billing" alone prove nothing, since ordinary rate limits use both words.
const NO_CREDIT =
  /insufficient[_ ](quota|balance|credit|funds)|credit balance|billing_(hard_limit|not_active)|spending limit|API usage limits/i;
const WRONG_KEY = /(invalid|incorrect|valid)[_ ]api[_ ]key|api[_ ]key[_ ](not valid|invalid|expired)/i;
const OWN_FAULT =
  /model_not_found|context[_ ](length|size|window)|request too large|flagged|content_(policy|filter)|invalid_prompt/i;
const ABOUT_THE_CAP = /max_(new_|output_|completion_)?tokens|(completion|output) tokens|in the (completion|output)/i;
const MODEL_SLIP = /tool_use_failed|json_validate_failed|output_parse_failed|malformed_function_call/i;
const ABOUT_A_MODEL = /model|deployment|endpoints/i;

export const ENDED_EARLY: Trouble = {
  fault: 'transient',
  code: 'stream_ended_early',
  said: 'ended its stream before the reply was complete.',
  mayBeBilled: true,
};

export function troubleThrown(thrown: unknown): Trouble {
  if (thrown instanceof StatusError) return troubleWithStatus(thrown);
  const error = thrown instanceof Error && thrown.cause instanceof Error ? thrown.cause : thrown;
  if (error instanceof NotConnected) {
    return {
      fault: 'unreachable',
      code: 'unreachable',
      said: `could not be reached (${error.reason}).`,
      mayBeBilled: false,
    };
  }
  if (error instanceof errors.InvalidArgumentError) {
    const said = `was not called: ${error.message}. Check its api_key and base_url.`;
    return { fault: 'every_job', code: 'invalid_provider', said, mayBeBilled: false };
  }
  if (error instanceof errors.ResponseExceededMaxSizeError) {
    const said = `sent more than ${MAX_REPLY_BYTES / 2 ** 20} MB. Set max_output_tokens.`;
    return { fault: 'this_job', code: 'reply_too_large', said, mayBeBilled: true };
  }
  const said = `broke off its reply: ${error instanceof Error ? error.message : String(error)}`;
  return { fault: 'transient', code: 'broken_reply', said, mayBeBilled: true };
}

/** For a 200 that holds an error, or no reply. */
export function troubleInBody(body: unknown): Trouble {
  const whole = objectOr(body);
  const choice = objectOr(objectsIn(whole.choices)[0]);
  const reported = whole.error ?? choice.error;
  if (!reported) {
    return {
      fault: MODEL_SLIP.test(`${choice.finish_reason} ${choice.native_finish_reason}`) ? 'slip' : 'transient',
      code: 'unreadable_reply',
      said: `sent no usable reply: ${asText(body)}`,
      mayBeBilled: true,
    };
  }
  const error = errorIn({ error: reported });
  const status = Number(error.code ?? error.status) || statusImpliedBy(`${error.code} ${error.type}`);
  const message = messageOf(error);
  return {
    fault: faultOf(status, error, message),
    code: codeOf(error) ?? 'provider_error',
    said: `reported an error: ${message}`,
    mayBeBilled: true,
  };
}

function troubleWithStatus({ status, body, headers }: StatusError): Trouble {
  const error = errorIn(body);
  const message =
    status < 400
      ? `a redirect to ${headers.get('location')}, which is not followed. Check its base_url.`
      : messageOf(error);
  return {
    fault: faultOf(status, error, message),
    code: codeOf(error) ?? `http_${status}`,
    said: `answered ${status}: ${message}${status === 401 ? ` ${KEY_ADVICE}` : ''}`,
    mayBeBilled: MAY_BE_BILLED_STATUSES.has(status),
    retryAfterMs: retryAfterMs(headers),
  };
}

function faultOf(status: number, error: JsonObject, message: string): Fault {
  const words = `${stringOr(error.code)} ${stringOr(error.type)} ${message.slice(0, 2000)}`;
  if (MODEL_SLIP.test(words)) return 'slip';
  if (status === 401 || status === 402 || NO_CREDIT.test(words) || WRONG_KEY.test(words)) return 'every_job';
  if (CAP_STATUSES.has(status) && ABOUT_THE_CAP.test(words)) return 'cap_refused';
  if (OWN_FAULT.test(words)) return 'this_job';
  if (status === 429) return 'rate_limit';
  if (status >= 500 || TRANSIENT_STATUSES.has(status)) return 'transient';
  if (status === 404) return ABOUT_A_MODEL.test(words) ? 'this_job' : 'every_job';
  return status < 400 || status === 403 || status === 405 || status === 407 ? 'every_job' : 'this_job';
}

function statusImpliedBy(kind: string): number {
  if (/rate_limit/.test(kind)) return 429;
  if (/authentication/.test(kind)) return 401;
  return /invalid/.test(kind) ? 400 : 500;
}

/** Errors come as `{error: {…}}`, `{error: "…"}`, `{detail}`, flat, as plain text, or any of those in an array. */
function errorIn(body: unknown): JsonObject {
  const outer = Array.isArray(body) ? body[0] : body;
  if (!isObject(outer)) return { message: outer || 'no message.' };
  return isObject(outer.error) ? outer.error : outer;
}

function messageOf(error: JsonObject): string {
  const own = asText(error.message ?? error.error ?? error.detail ?? error);
  // A router puts the words of the provider behind it here.
  const upstream = stringOr(objectOr(error.metadata).raw);
  return upstream ? `${own}: ${upstream}` : own;
}

function codeOf(error: JsonObject): string | undefined {
  return [error.code, error.type].map(stringOr).find((name) => /^[a-z][\w.-]{0,63}$/i.test(name));
}

function asText(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

function retryAfterMs(headers: Headers): number | null {
  const after = headers.get('retry-after') || 'none';
  const readings = [
    Number(headers.get('retry-after-ms') || 'none'),
    Number(after) * 1000,
    Date.parse(after) - Date.now(),
  ];
  const waitMs = readings.find(Number.isFinite);
  return waitMs === undefined ? null : Math.min(Math.max(0, Math.ceil(waitMs)), MAX_RETRY_AFTER_MS);
}
