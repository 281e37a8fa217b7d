import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { judgeAnswer } from '../src/worker/agent/judge-answer.js';
import { startEndpoint, workOn } from './support/jobs.js';
import { startStandIn } from './support/stand-in.js';
import { startStipend } from './support/stipend.js';

const [standIn, tool] = await Promise.all([startStandIn(), startEndpoint()]);
const PRICE = { input_usd_per_mtok: 2, output_usd_per_mtok: 10 };
const stipend = await startStipend({
  env: { STIPEND_CONCURRENCY: '10' },
  config: {
    providers: { chat: { base_url: standIn.url }, resp: { base_url: standIn.url, api: 'responses' } },
    models: { 'chat:m': PRICE, 'chat:picky': PRICE, 'chat:cramped': PRICE, 'chat:metered': PRICE, 'resp:m': PRICE },
    tools: { lookup: { http: tool.url } },
    defaults: { model: 'chat:m' },
  },
});
const { run, runBatch, messages } = workOn(stipend);
afterEach(() => expect(standIn.rejections).toEqual([]));
afterAll(() => Promise.all([stipend.stop(), standIn.close(), tool.close()]));

const CALL = '{"name":"lookup","arguments":{"q":"Bergen"}}';
const caps = () => standIn.calls.map((call) => call.cap);
const refusal = (status, message) => ({ status, error: { message } });
const endsWith = (finish_reason, prompt_tokens, completion_tokens) => ({
  raw: { choices: [{ message: { content: 'It began' }, finish_reason }], usage: { prompt_tokens, completion_tokens } },
});

describe('the text of a reply', () => {
  const tools = new Map([['lookup', {}]]);
  const anything = () => null;

  test.each([
    `<tool_call>${CALL}</tool_call>`,
    `Let me see.\n<tool_call>\n${CALL}`,
    '<tool_call>{"arguments":{},"name":"lookup"}</tool_call>',
    '<tool_call>\n<function=lookup>\n<parameter=q>Bergen</parameter>',
    '<tool_call>lookup\n<arg_key>q</arg_key>',
    '<function_calls>\n<invoke name="lookup">',
    `[TOOL_CALLS][${CALL}]`,
    '[TOOL_CALLS]lookup[ARGS]{}',
    `<|python_tag|>${CALL}`,
    '<|tool_call_begin|>functions.lookup:0<|tool_call_argument_begin|>{}',
    '<｜tool▁call▁begin｜>function<｜tool▁sep｜>lookup\n```json\n{}',
    '<|channel|>commentary to=functions.lookup <|constrain|>json<|message|>{}',
    '```tool_code\nprint(default_api.lookup(q="Bergen"))\n```',
    CALL,
    `\`\`\`json\n${CALL}\n\`\`\``,
    `<think>I need the tool.</think>${CALL}`,
    '[lookup(q="Bergen")]',
  ])('is a call and no answer: %j', (text) => {
    expect(judgeAnswer({ tools }, text)).toMatchObject({ problem: expect.stringContaining('call to lookup') });
    expect(judgeAnswer({ tools: new Map([['other', {}]]) }, text)).toEqual({
      output: text.replace('<think>I need the tool.</think>', ''),
    });
  });

  test.each([
    'The <tool_call> tag is how lookup gets called.',
    `Some models write \`<tool_call>${CALL}</tool_call>\` for this.`,
    `I sent ${CALL}, and it found Bergen.`,
    '{"name":"lookup","purpose":"finds towns"}',
    '<reasoning>It rains there.</reasoning>Bergen',
    'Qwen writes <think>this</think> first.',
    'Qwen writes:\n<think>\nthis\n</think>\n\nand then answers.',
    'It ends with </think>\n\nOr with:\n```\n</think>\n```',
    'Your log shows:\n```\nso it is 4.\n</think>\n\n4\n```\nTurn on the parser.',
    'The fixed XML:\n<think id="1">\nplan\n</think>\n\n<act>go</act>',
    'Your page has:\n````md\n```\nso it is 4.\n</think>\n\n4\n```\n````',
    '0',
  ])('is an answer as it stands: %j', (text) => {
    expect(judgeAnswer({ tools }, text)).toEqual({ output: text });
  });

  test.each([
    '',
    ' \n',
    '<think>Hm.</think>\n',
    'Hm.\n</think>\n\n',
    '<think>And so on',
    '<think>In <reasoning>a</reasoning> tag.</think>',
  ])('is empty: %j', (text) => {
    expect(judgeAnswer({ tools }, text)).toMatchObject({ problem: 'is empty.' });
  });

  test.each([
    ['<think>Not {"n":6}.</think>\n{"n":7}', { n: 7 }],
    ['So seven.</think>\n```json\n{"n":7}\n```', { n: 7 }],
    ['[THINK]Seven.[/THINK]{"n":7}', { n: 7 }],
    ['{"tag":"</think>"}', { tag: '</think>' }],
    [CALL, JSON.parse(CALL)],
  ])('under a schema, %j is %j', (text, output) => {
    expect(judgeAnswer({ tools, checkAnswer: anything }, text)).toEqual({ output });
  });

  test('under a schema is not parsed if it has too many values', () => {
    const verdict = judgeAnswer({ tools, checkAnswer: anything }, JSON.stringify(Array(100_001).fill(0)));
    expect(verdict).toMatchObject({ problem: expect.stringContaining('100,000 values') });
  });
});

describe.each(['chat:m', 'resp:m'])('on %s', (model) => {
  test.each(['', `<tool_call>${CALL}</tool_call>`])('%j is asked again twice, and never completes', async (text) => {
    standIn.reset(() => (standIn.callCount <= 2 ? { text } : { text: 'Bergen.' }));
    expect(await run({ model, tools: ['lookup'] })).toMatchObject({ output: 'Bergen.', usage: { turns: 3 } });
    standIn.reset(() => ({ text }));
    expect(await run({ model, tools: ['lookup'] })).toMatchObject({ error: { code: 'invalid_output' } });
    expect(standIn.callCount).toBe(3);
  });

  test.each([
    '<think>\nEasy.\n</think>\n\n',
    'The prompt opened this.\n\nEasy.\n</think>\n\n',
    'Try:\n```js\n1 + 1\n```\nEasy.\n</think>\n\n',
    'No <thinking> tags are wanted.\n</think>\n\n',
    '[THINK]Easy.[/THINK]',
    ' ◁think▷Easy.◁/think▷ ',
    '<think>a</think><think>b</think>',
  ])('reasoning marked as %j stays in the transcript, and is no part of the output', async (reasoning) => {
    standIn.reset(() => ({ text: `${reasoning}Bergen` }));
    const job = await run({ model });
    expect(job.output).toBe('Bergen');
    expect((await messages(job)).at(-1).content).toBe(`${reasoning}Bergen`);
  });

  test('an answer after reasoning keeps its indent', async () => {
    standIn.reset(() => ({ text: '<think>Easy.</think>\n\n    pass' }));
    expect((await run({ model })).output).toBe('    pass');
  });

  test('a structured answer after reasoning takes one turn, and keeps its digits', async () => {
    standIn.reset(() => ({ text: '<think>That one.</think>{"id":9007199254740993}' }));
    const job = await run({ model, output_schema: { type: 'object' } });
    expect(job).toMatchObject({ status: 'completed', usage: { turns: 1 } });
    expect(await (await fetch(`${stipend.url}/v1/jobs/${job.id}`)).text()).toContain('{"id":9007199254740993}');
  });
});

test('a job that is cut short, or waits, shows no reasoning as its output either', async () => {
  const content = '<think>Easy.</think>It began';
  const usage = { prompt_tokens: 20, completion_tokens: 50 };
  standIn.reset(() => ({ raw: { choices: [{ message: { content }, finish_reason: 'length' }], usage } }));
  expect(await run({ max_output_tokens: 50 })).toMatchObject({ stop_reason: 'max_tokens', output: 'It began' });
  const tool_calls = [{ id: 'call_1', type: 'function', function: { name: 'ask', arguments: '{}' } }];
  standIn.reset(() => ({
    raw: { choices: [{ message: { content, tool_calls }, finish_reason: 'tool_calls' }], usage },
  }));
  const tools = [{ type: 'function', function: { name: 'ask' } }];
  expect(await run({ tools })).toMatchObject({ status: 'waiting', output: 'It began' });
});

test('a reply that ends for an unknown reason stops the job, which names it', async () => {
  standIn.reset(() => endsWith('moon_phase', 20, 3));
  expect(await run()).toMatchObject({ stop_reason: 'refusal', detail: expect.stringContaining('moon_phase') });
});

test('a response that the cap cut is no answer, though the server calls it completed', async () => {
  const output = [{ type: 'message', content: [{ type: 'output_text', text: 'It began' }] }];
  standIn.reset(({ cap }) => ({
    raw: { status: 'completed', output, usage: { input_tokens: 9, output_tokens: cap } },
  }));
  expect(await run({ model: 'resp:m', max_output_tokens: 16 })).toMatchObject({ stop_reason: 'max_tokens' });
  expect(await run({ model: 'resp:m', budget: { tokens: 150 } })).toMatchObject({
    stop_reason: 'limit_budget',
    output: null,
  });
  expect(standIn.callCount).toBe(2);
});

describe('a full context', () => {
  const contextFull = (words) => ({ error: { code: 'context_full', message: expect.stringContaining(words) } });

  test('shows in a count that is far too low, which is paid for and is no turn', async () => {
    standIn.reset(() => ({ inputTokens: 4096 }));
    const job = await run({ prompt: 'many words '.repeat(18_000) });
    expect(job).toMatchObject({ ...contextFull('cut the prompt'), output: null, spent: { usd: standIn.billUsd } });
    expect(await messages(job)).toHaveLength(1);
    expect(standIn.callCount).toBe(1);
  });

  test.each([
    ['dense text', 'x'.repeat(200_000), 25_000],
    ['a small request', 'x'.repeat(10_000), 10],
    ['padding', `a${' '.repeat(100_000)}${'-'.repeat(100_000)}`, 2500],
    ['long characters', 'สวัสดีครับ'.repeat(7000), 12_000],
  ])('is not suspected of %s', async (_name, prompt, inputTokens) => {
    standIn.reset(() => ({ inputTokens }));
    expect((await run({ prompt })).status).toBe('completed');
  });

  test('shows in a count that stops growing while large tool results come in', async () => {
    tool.reset(() => 'result '.repeat(4000));
    standIn.reset(({ bytes }) => ({ toolCalls: [{ name: 'lookup' }], inputTokens: Math.min(32_768, bytes >> 2) }));
    const job = await run({ tools: ['lookup'], max_turns: 8 });
    expect(job).toMatchObject({ stop_reason: 'limit_turns', usage: { context_trims: 1 } });
    expect(standIn.calls.slice(6).map(({ bytes }) => bytes >> 2 > 32_768)).toEqual([true, false, false]);
  });

  test.each([undefined, { tokens: 6000 }, { tokens: 100_000 }])(
    'that cuts a reply costs one call under %j',
    async (budget) => {
      standIn.reset(() => endsWith('length', 2013, 35));
      expect(await run({ budget })).toMatchObject({ ...contextFull('context window'), spent: { tokens: 2048 } });
    },
  );

  const overflow = (input) => (call) =>
    input + call.cap > 9000
      ? refusal(
          400,
          `The maximum context length is 9000. You requested ${input + call.cap} (${call.cap} in the completion).`,
        )
      : { outputTokens: call.prompt === 'Long.' ? 9000 : 5 };

  test('that the input alone fills is not sent again', async () => {
    standIn.reset(overflow(9500));
    expect(await run({ budget: { usd: 1 } })).toMatchObject({ ...contextFull('9000'), spent: { usd: 0 } });
    expect(standIn.callCount).toBe(1);
  });

  test('that only the cap overflows gets a lower cap, whoever chose it', async () => {
    standIn.reset(overflow(8400));
    expect((await run({ model: 'chat:cramped', budget: { usd: 1 } })).status).toBe('completed');
    expect(caps()).toEqual([1024, 512]);
    standIn.reset(overflow(6000));
    expect((await run({ max_output_tokens: 4000 })).status).toBe('completed');
    expect(await run({ max_output_tokens: 4000, prompt: 'Long.' })).toMatchObject(contextFull('context window'));
    expect(caps()).toEqual([4000, 2048, 4000, 2048]);
  });
});

test('a cap that passes the tokens of a minute is lowered, unless the prompt alone does', async () => {
  const limited = (input) => (call) =>
    input + call.cap > 8000 ? refusal(413, `Request too large (TPM): Limit 8000, Requested ${input + call.cap}`) : {};
  standIn.reset(limited(7320));
  expect((await run({ model: 'chat:metered', budget: { usd: 1 } })).status).toBe('completed');
  expect(caps()).toEqual([1024, 512]);
  standIn.reset(limited(9000));
  expect((await run({ budget: { usd: 1 } })).status).toBe('failed');
  expect(standIn.callCount).toBe(1);
});

describe('a batch', () => {
  test("completes under a budget when the cap's field is refused", async () => {
    standIn.reset(({ body }) => ('max_tokens' in body ? refusal(400, "'max_tokens' is not supported.") : {}));
    const batch = await runBatch(40, { defaults: { model: 'chat:picky' }, budget: { usd: 5 } });
    expect(batch).toMatchObject({ counts: { completed: 40 }, spent: { usd: standIn.billUsd } });
    expect(caps()).not.toContain(null);
    expect(standIn.callCount).toBeLessThanOrEqual(50);
  });

  test('loses only the row that a firewall blocks, and pauses if it blocks all', async () => {
    const blocked = { status: 403, raw: '<html><title>Blocked</title></html>' };
    standIn.reset(({ prompt }) => (prompt === 'row 7' ? blocked : {}));
    expect(await runBatch(60)).toMatchObject({ status: 'finished', counts: { completed: 59, failed: 1 } });
    standIn.reset(() => blocked);
    expect(await runBatch(300)).toMatchObject({ status: 'paused', detail: expect.stringContaining('Blocked') });
    expect(standIn.callCount).toBeLessThan(60);
  });
});

test('a stream that is overloaded at once costs nothing, and is tried again', async () => {
  const raw = 'event: error\ndata: {"message":"Overloaded"}\n\n';
  standIn.reset(() =>
    standIn.callCount > 1 ? {} : { raw, billed: false, headers: { 'content-type': 'text/event-stream' } },
  );
  const job = await run({ stream: true, budget: { usd: 1 } });
  expect(job).toMatchObject({ status: 'completed', spent: { usd: standIn.billUsd } });
});

test('stop is refused at submission where the API has none, with the fix', async () => {
  const { body } = await stipend.post('/v1/jobs', { prompt: 'Go.', model: 'resp:m', params: { stop: ['.'] } });
  expect(body.error).toMatchObject({ param: 'params.stop', message: expect.stringContaining('providers.resp.api') });
  standIn.reset(() => ({}));
  expect((await run({ model: 'resp:m', params: { stop: null } })).status).toBe('completed');
  expect((await run({ params: { stop: ['.'] } })).status).toBe('completed');
});
