// Stipend against llama.cpp's server, whose own counters are the bill. docs/prices.md says how to run it.
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { startEndpoint, workOn } from '../support/jobs.js';
import { tempFolder } from '../support/processes.js';
import { startStipend } from '../support/stipend.js';
import { startLlama } from './llama/server.js';
import { writeTinyModel } from './llama/tiny-model.js';

// This model says "Hello" and ends. Where a call is required, the server's grammar holds the end back until it has made one.
const CALL_TOKENS = ['{"', 'name', '":', 'Ġ"', 'lookup', '",', 'arguments', 'Ġ{"', 'city', 'Os', 'lo', '"}}Ċ'];
const [agentFile, ramblerFile] = ['agent.gguf', 'rambler.gguf'].map((name) => join(tempFolder(), name));
writeTinyModel(
  agentFile,
  new Map([
    ['Hello', 120],
    ['<|im_end|>', 110],
    ['<tool_call>', 100],
    ['Ċ', 90],
    ['</tool_call>', 80],
    ...CALL_TOKENS.map((token) => [token, 70]),
  ]),
);
// This one writes words until it is stopped.
writeTinyModel(ramblerFile);

const agent = await startLlama(agentFile, 32_768);
const rambler = await startLlama(ramblerFile, 32_768);
const cramped = await startLlama(ramblerFile, 2048);
const lookup = await startEndpoint();
lookup.reset(() => JSON.stringify(Array.from({ length: 40 }, (_, day) => ({ day, sky: 'Snø <5 cm', wind: day % 7 }))));

const APIS = ['chat', 'responses'];
const WAYS = APIS.flatMap((api) => [false, true].map((stream) => ({ api, stream })));
const stipend = await startStipend({
  config: {
    providers: Object.fromEntries(
      Object.entries({ agent, rambler, cramped }).flatMap(([name, { url }]) =>
        APIS.map((api) => [`${name}_${api}`, { base_url: `${url}/v1`, api, max_concurrent: 2 }]),
      ),
    ),
    tools: {
      lookup: {
        http: lookup.url,
        parameters: { type: 'object', properties: { city: { enum: ['Oslo'] } }, required: ['city'] },
      },
    },
  },
});
const { run, runBatch, resume } = workOn(stipend);
afterAll(() => Promise.all([stipend.stop(), agent.stop(), rambler.stop(), cramped.stop(), lookup.close()]));

describe.each(WAYS)('over $api, streamed: $stream', ({ api, stream }) => {
  test('a batch with tools pauses inside its budget, and is booked as the server counted it', async () => {
    const defaults = {
      model: `agent_${api}:tiny`,
      stream,
      tools: ['lookup'],
      params: { tool_choice: 'required', parallel_tool_calls: false },
      // The last turn goes out with tools off, and brings the answer.
      max_turns: 3,
      wrap_up: true,
      max_output_tokens: 64,
    };
    const toolCallsBefore = lookup.requests.length;
    const first = await agent.counting(() => runBatch(6, { defaults, budget: { tokens: 12_000 } }));
    expect(first.result).toMatchObject({ status: 'paused', spent: { tokens: first.total } });
    expect(first.total).toBeGreaterThan(6000);
    expect(first.total).toBeLessThanOrEqual(12_000);

    const rest = await agent.counting(() => resume(first.result, { budget: { tokens: 30_000 } }));
    const [input, output] = [first.input + rest.input, first.output + rest.output];
    expect(rest.result).toMatchObject({
      status: 'finished',
      usage: { input_tokens: input, output_tokens: output, unconfirmed_calls: 0 },
      spent: { tokens: input + output },
    });
    expect(input + output).toBeLessThanOrEqual(30_000);
    const { data: jobs } = (await stipend.get(`/v1/jobs?batch_id=${first.result.id}`)).body;
    expect(jobs.map((job) => job.output)).toEqual(Array(6).fill('Hello'));
    expect(lookup.requests.slice(toolCallsBefore).map(({ body }) => body)).toEqual(Array(12).fill('{"city":"Oslo"}'));
    console.log(`${api}, streamed: ${stream}. Paused at ${first.total} tokens, and finished at ${input} + ${output}.`);
  });

  test('text that the cap cut is no answer', async () => {
    const fields = { model: `rambler_${api}:tiny`, stream };
    const capped = await rambler.counting(() => run({ ...fields, max_output_tokens: 16 }));
    expect(capped.result).toMatchObject({ stop_reason: 'max_tokens', spent: { tokens: capped.total } });
    const poor = await rambler.counting(() => run({ ...fields, budget: { tokens: 2400 } }));
    expect(poor.result).toMatchObject({ stop_reason: 'limit_budget', output: null, spent: { tokens: poor.total } });
    expect(poor.total).toBeLessThanOrEqual(2400);
  });

  test.each([12_000, 100_000])('a full context is paid for once, and named, under %d tokens', async (tokens) => {
    const { result, total } = await cramped.counting(() =>
      run({ model: `cramped_${api}:tiny`, stream, prompt: 'hi '.repeat(2000), budget: { tokens } }),
    );
    expect(result).toMatchObject({ status: 'failed', error: { code: 'context_full' }, spent: { tokens: total } });
    expect(total).toBe(2048);
  });
});

describe.each(APIS)('the input bound, over %s', (api) => {
  const fields = { model: `agent_${api}:tiny`, max_output_tokens: 16 };

  test('allows for the spaces that the template puts in a long enum', async () => {
    const parameters = { type: 'object', properties: { q: { enum: Array.from({ length: 3000 }, (_, n) => n) } } };
    const tools = [{ type: 'function', function: { name: 'pick', parameters } }];
    const short = await agent.counting(() => run({ ...fields, tools, budget: { tokens: 16_500 } }));
    expect([short.result.stop_reason, short.total]).toEqual(['limit_budget', 0]);
    const enough = await agent.counting(() => run({ ...fields, tools, budget: { tokens: 60_000 } }));
    expect(enough.result).toMatchObject({ output: 'Hello', spent: { tokens: enough.total } });
    expect(enough.input).toBeGreaterThan(16_500);
    console.log(`${api}. The long enum was ${enough.input} tokens.`);
  });

  test('allows for text that grows when it is normalised', async () => {
    const prompt = '\u{1D160}'.repeat(2000);
    // Qwen3's own tokenizer would normalise it. llama.cpp does not, so here it is done beforehand.
    expect((await agent.tokenize(prompt.normalize('NFC'))).length).toBeGreaterThan(11_000);
    const { result, total } = await agent.counting(() => run({ ...fields, prompt, budget: { tokens: 11_000 } }));
    expect([result.stop_reason, total]).toEqual(['limit_budget', 0]);
  });
});

test('no call was billed above its hold', () => {
  expect(stipend.output()).not.toContain('billed above its hold');
});
