import { getEventListeners } from 'node:events';
import { afterAll, expect, test, vi } from 'vitest';
import { withoutSecrets } from '../src/shared/config/secrets.js';
import { Models } from '../src/worker/model/models.js';
import { MAX_REPLY_BYTES } from '../src/worker/model/undici-fetch.js';
import { configWith, requestWith } from './support/model-setup.js';
import { startStandIn } from './support/stand-in.js';

const KEY = 'sk-very-secret-1234';
const standIn = await startStandIn();
const gone = await startStandIn();
await gone.close();

vi.stubEnv('OPENAI_API_KEY', 'ambient');
vi.stubEnv('OPENAI_ORG_ID', 'ambient');
vi.stubEnv('OPENAI_PROJECT_ID', 'ambient');
vi.stubEnv('OPENAI_CUSTOM_HEADERS', 'x-token: ambient');
const models = new Models(
  configWith({
    keyed: { base_url: `${standIn.url}/`, api_key: KEY },
    open: { base_url: standIn.url },
    resp: { base_url: standIn.url, api: 'responses' },
    hasty: { base_url: standIn.url, timeout_seconds: 0.05 },
    garbled: { base_url: standIn.url, api_key: 'two\nlines' },
    gone: { base_url: gone.url, api: 'responses' },
    tls: { base_url: standIn.url.replace('http', 'https') },
  }),
);
afterAll(() => Promise.all([models.close(), standIn.close()]));

const never = new Promise(() => {});

function ask(reply, provider = 'keyed', signal = new AbortController().signal, onText = undefined) {
  standIn.reset(() => reply);
  return models.get(`${provider}:m`).call(requestWith(), signal, onText);
}

const error = (message, code = undefined) => ({ error: { message, code } });

test.each([
  [401, { detail: 'Who are you?' }, 'every_job', 'Who are you?'],
  [400, [error('API key not valid.')], 'every_job', 'API key not valid.'],
  [400, error('Your credit balance is too low.'), 'every_job', 'too low'],
  [402, error('Pay up.'), 'every_job', 'Pay up.'],
  [403, error('Not from your region.'), 'every_job', 'region'],
  [404, 'page not found', 'every_job', 'page not found'],
  [429, error('Out of money.', 'insufficient_quota'), 'every_job', 'Out of money.'],
  [429, error('Quota exceeded, see your plan and billing details.'), 'rate_limit', 'Quota'],
  [429, { error: { message: 'Upstream error', metadata: { raw: 'Slow down.' } } }, 'rate_limit', 'Slow down.'],
  [429, error('Request too large for m on tokens per min.'), 'this_job', 'too large'],
  [400, { code: 400, message: 'The context length is 8.' }, 'this_job', 'length is 8.'],
  [404, { error: 'No such model.' }, 'this_job', 'No such model.'],
  [403, error('No access to m.', 'model_not_found'), 'this_job', 'No access'],
  [422, { detail: [{ msg: 'Extra inputs' }] }, 'this_job', 'Extra inputs'],
  [400, error('Bad call.', 'tool_use_failed'), 'slip', 'Bad call.'],
  [500, '', 'transient', '500'],
  [503, '<html>Busy</html>', 'transient', 'Busy'],
])('%i %j is unbilled, and sorted as %s', async (status, raw, fault, words) => {
  expect(await ask({ status, raw })).toMatchObject({
    fault,
    mayBeBilled: false,
    error: { message: expect.stringContaining(words) },
  });
  expect(standIn.callCount).toBe(1);
});

test.each([502, 504, 524])('%i may be billed', async (status) => {
  expect(await ask({ status })).toMatchObject({ fault: 'transient', mayBeBilled: true });
});

test.each([
  ['open', '<html>Sign in</html>', 'transient', 'Sign in'],
  ['open', 'null', 'transient', 'null'],
  ['open', { choices: [] }, 'transient', 'no usable reply'],
  ['open', { choices: [{ finish_reason: 'MALFORMED_FUNCTION_CALL' }] }, 'slip', 'MALFORMED'],
  ['open', error('Slow down.', 429), 'rate_limit', 'Slow down.'],
  [
    'open',
    { choices: [{ message: { content: 'ha' }, finish_reason: 'error', ...error('Died.', 502) }] },
    'transient',
    'Died.',
  ],
  ['resp', { status: 'failed', output: [], ...error('Bad image.', 'invalid_image') }, 'this_job', 'Bad image.'],
])('a 200 from %s with %j is a failure that may be billed', async (provider, raw, fault, words) => {
  const expected = { fault, mayBeBilled: true, error: { message: expect.stringContaining(words) } };
  expect(await ask({ raw }, provider)).toMatchObject(expected);
  expect(await ask({ raw }, provider, undefined, () => {})).toMatchObject(expected);
});

test.each([
  [{ 'retry-after': '1.5' }, 1500],
  [{ 'retry-after': '2', 'retry-after-ms': '1200' }, 1200],
  [{ 'retry-after': 'Mon, 01 Jan 2001 00:00:00 GMT' }, 0],
  [{ 'retry-after': 'Mon, 01 Jan 2300 00:00:00 GMT' }, 86_400_000],
  [{ 'retry-after': 'soon' }, null],
  [{}, null],
])('%j means a wait of %s ms', async (headers, retryAfterMs) => {
  expect(await ask({ status: 429, headers })).toMatchObject({ retryAfterMs });
});

test.each([
  ['gone', 'unreachable'],
  ['tls', 'unreachable'],
  ['garbled', 'every_job'],
])('nothing is sent to the provider "%s", so nothing is billed', async (provider, fault) => {
  expect(await ask({}, provider)).toMatchObject({ fault, mayBeBilled: false });
});

test('a count that fails is no count', async () => {
  expect(await models.get('gone:m').countInput(requestWith(), new AbortController().signal)).toBeNull();
});

test('a time-out may be billed, also when the body has begun', async () => {
  const expected = { fault: 'timeout', mayBeBilled: true };
  expect(await ask(never, 'hasty')).toMatchObject(expected);
  const headers = { 'content-length': '99', 'content-type': 'text/event-stream' };
  expect(await ask({ raw: 'data', headers }, 'hasty')).toMatchObject(expected);
  expect(await ask({ raw: 'data', headers }, 'hasty', undefined, () => {})).toMatchObject(expected);
});

test('an abort closes the connection, and is unbilled only before the call', async () => {
  const controller = new AbortController();
  const result = ask(never, 'open', controller.signal);
  await standIn.waitForCalls(1);
  controller.abort();
  expect(await result).toMatchObject({ fault: 'aborted', mayBeBilled: true });
  await standIn.calls[0].closed;
  expect(await ask({}, 'open', controller.signal)).toMatchObject({ fault: 'aborted', mayBeBilled: false });
});

test("a call leaves no listener on the job's signal", async () => {
  const { signal } = new AbortController();
  await ask({}, 'open', signal);
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

test('a redirect is not followed', async () => {
  expect(await ask({ status: 307, headers: { location: `${standIn.url}/chat/completions` } })).toMatchObject({
    fault: 'every_job',
  });
  expect(standIn.callCount).toBe(1);
});

test('an endless reply is given up', async () => {
  expect(await ask({ raw: ' '.repeat(MAX_REPLY_BYTES + 1) })).toMatchObject({
    error: { code: 'reply_too_large' },
    mayBeBilled: true,
  });
});

test('a provider gets its own key and nothing from the environment', async () => {
  await ask({});
  expect(standIn.calls[0].headers.authorization).toBe(`Bearer ${KEY}`);
  await ask({}, 'open');
  expect(JSON.stringify(standIn.calls[0].headers)).not.toMatch(/ambient|authorization/);
});

test('an error is short and holds no secret, even where it is cut', async () => {
  const { error: shown } = await ask({ status: 401, raw: error(`${KEY} `.repeat(500), KEY) });
  expect(JSON.stringify(shown)).not.toContain('sk-');
  expect(shown.message).toHaveLength(1000);
});

test('secrets are hidden when quoted, and when one contains another', () => {
  expect(withoutSecrets('a"b/c a\\"b/c a%22b%2Fc key-long', ['', 'key', 'key-long', 'a"b/c'])).toBe(
    '[secret] [secret] [secret] [secret]',
  );
});

test('a provider that is not switched on has no models', () => {
  expect(models.get('groq:llama')).toBeNull();
  expect(models.get('gpt-5')).toBeNull();
});
