import { setMaxListeners } from 'node:events';
import { Ajv } from 'ajv';
import { afterAll, expect, test } from 'vitest';
import { Models } from '../src/worker/model/models.js';
import { configWith, requestWith, toolNamed } from './support/model-setup.js';

const models = new Models(configWith({ demo: {} }));
afterAll(() => models.close());
const { signal } = new AbortController();
setMaxListeners(0, signal);
const demo = models.get('demo:agent');

const needing = (name) => ({ type: 'object', properties: { [name]: { type: 'string' } }, required: [name] });
const prompts = Array.from({ length: 20 }, (_, n) => `Write, edit and move the file about Acme Ltd, part ${n}.`);

async function run(prompt, fields, resultOf = () => 'Found it.') {
  const messages = [{ role: 'user', content: prompt }];
  const calls = [];
  for (;;) {
    const { message } = await demo.call(requestWith({ ...fields, messages }), signal);
    if (!message.tool_calls) return { calls, answer: message.content };
    const [{ id, function: called }] = message.tool_calls;
    calls.push(`${called.name} ${called.arguments}`);
    messages.push(message, { role: 'tool', tool_call_id: id, content: resultOf(called.name) });
  }
}

test.concurrent('it calls tools for a few turns that depend on the prompt, then says what they found', async () => {
  const tools = [toolNamed('lookup', needing('name'))];
  const runs = await Promise.all([...prompts, ...prompts].map((prompt) => run(prompt, { tools })));
  expect(runs.slice(0, 20)).toEqual(runs.slice(20));
  expect(new Set(runs.map(({ calls }) => calls.length))).toEqual(new Set([1, 2, 3, 4]));
  expect(runs[0].calls[0]).toBe('lookup {"name":"Acme Ltd"}');
  expect(runs[0].answer).toMatch(/^Simulated.*Found it\.$/);
});

test.concurrent('it finds and reads files, and never changes one', async () => {
  const names = ['write_file', 'edit_file', 'move_file', 'create_directory', 'list_directory', 'read_text_file'];
  const tools = names.map((name) => toolNamed(name, needing('path')));
  const runs = await Promise.all(prompts.map((prompt) => run(prompt, { tools }, () => '[FILE] notes.md')));
  expect(runs.filter(({ calls }) => !calls[1]?.startsWith('read'))).toEqual([]);
  expect(new Set(runs.flatMap(({ calls }) => calls))).toEqual(
    new Set(['list_directory {"path":"."}', 'read_text_file {"path":"notes.md"}']),
  );
});

test.concurrent('it fills an output schema', async () => {
  const properties = {
    summary: { type: 'string', maxLength: 30 },
    size: { enum: ['small', 'large'] },
    founded: { type: 'integer', minimum: 1800 },
    share: { type: 'number', exclusiveMinimum: 0, exclusiveMaximum: 1 },
    tags: { type: 'array', minItems: 2, items: { $ref: '#/$defs/tag' } },
  };
  const outputSchema = {
    type: 'object',
    properties,
    required: Object.keys(properties),
    $defs: { tag: { type: 'boolean' } },
  };
  const { answer } = await run('Describe Acme.', { instructions: 'Be brief.', outputSchema });
  expect(new Ajv().validate(outputSchema, JSON.parse(answer))).toBe(true);
});

test.concurrent('a schema without end gets an answer with one', async () => {
  const { answer } = await run('Go.', { outputSchema: { type: 'array', minItems: 1e9, items: { $ref: '#' } } });
  expect(answer.length).toBeLessThan(10_000);
});

test.concurrent('it streams, keeps to the cap and leaves tools alone when they are off', async () => {
  const pieces = [];
  const request = requestWith({ maxOutputTokens: 5, tools: [toolNamed('lookup')], toolsOff: true });
  const reply = await demo.call(request, signal, (text) => pieces.push(text));
  expect(reply).toMatchObject({ finish: 'length', usage: { output: 5 }, message: { content: 'Simulated answer fro' } });
  expect(pieces).toEqual(['Simulated ', 'answer ', 'fro']);
});

test('there is one simulated model', async () => {
  expect(await models.get('demo:other').call(requestWith(), signal)).toMatchObject({ fault: 'this_job' });
});

test.concurrent('it counts a long start as cached from the second turn', async () => {
  const first = [{ role: 'user', content: 'Go.' }];
  const second = [...first, { role: 'assistant', content: 'Done.' }, ...first];
  const long = 'Be exact. '.repeat(800);
  const requests = [{ instructions: long }, { messages: second }, { instructions: long, messages: second }];
  const replies = await Promise.all(requests.map((fields) => demo.call(requestWith(fields), signal)));
  expect(replies.map(({ usage }) => Math.round((10 * usage.cached) / usage.input))).toEqual([0, 0, 10]);
});
