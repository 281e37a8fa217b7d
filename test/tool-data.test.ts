import { describe, expect, test } from 'vitest';
import { collectSecrets } from '../src/shared/config/collect-secrets.js';
import { hiderOf, secretsInContent } from '../src/shared/config/secrets.js';
import { stringifyJson } from '../src/shared/domain/json.js';
import { compileSchema } from '../src/shared/schema/schema.js';
import { readArguments } from '../src/worker/agent/read-arguments.js';
import { LiveText, replyWithoutSecrets } from '../src/worker/model/hide-secrets.js';
import { callerTool, definitionOf } from '../src/worker/tools/definitions.js';
import { textOfResult } from '../src/worker/tools/mcp/translate.js';
import { Results } from '../src/worker/tools/results.js';

describe('arguments that the model quoted', () => {
  const checkArguments = compileSchema({
    properties: {
      tags: { type: 'array', items: { type: 'string' } },
      'a/b': { anyOf: [{ $ref: '#/$defs/filter' }, { type: 'null' }] },
      id: { type: 'integer' },
      note: { type: ['string', 'array'] },
    },
    $defs: { filter: { type: 'object', properties: { open: { type: 'boolean' } } } },
  });
  const read = (args, tool = {}) =>
    readArguments({ kind: 'run', config: {}, checkArguments, ...tool }, JSON.stringify(args));

  test.each([
    [{ tags: '["red","blue"]' }, '{"tags":["red","blue"]}'],
    [{ tags: '["1"]', note: '["as it is"]' }, '{"tags":["1"],"note":"[\\"as it is\\"]"}'],
    [{ 'a/b': '{"open":"true"}' }, '{"a/b":{"open":true}}'],
    [{ id: '7312045598811234561' }, '{"id":7312045598811234561}'],
  ])('are unquoted where the schema wants that: %j', (args, expected) => {
    expect(stringifyJson(read(args).args)).toBe(expected);
  });

  test.each([{ tags: 'red' }, { tags: '[1]' }, { id: '007' }, { id: '' }])('are not guessed at: %j', (args) => {
    expect(read(args).problem).toContain('must be');
  });

  test.each([{ kind: 'caller' }, { config: { approval: true } }])(
    'are refused if a caller would see them: %j',
    (tool) => {
      expect(read({ tags: '["red"]' }, tool).problem).toBe('/tags must be array.');
    },
  );

  test('are within the limits of all JSON', () => {
    expect(read({ tags: Array(100_000).fill('') }).problem).toContain('100,000 values');
  });
});

describe('the top of a schema that providers would refuse', () => {
  const shape = (kind, more) => ({
    properties: { kind: { const: kind }, ...more },
    required: ['kind', ...Object.keys(more)],
  });
  const size = { type: 'number' };

  test('becomes one object with the properties of every branch', () => {
    const schema = {
      oneOf: [{ $ref: '#/$defs/circle' }, shape('box', { side: size })],
      $defs: { circle: shape('circle', { radius: size }) },
    };
    const { parameters, description } = definitionOf('draw', 'Draws.', schema).function;
    expect(parameters).toEqual({
      type: 'object',
      properties: { kind: { anyOf: [{ const: 'circle' }, { const: 'box' }] }, radius: size, side: size },
      required: ['kind'],
      $defs: schema.$defs,
    });
    expect(description).toMatch(/^Draws\.\n.*"oneOf"/);
  });

  test.each([
    [{ allOf: [shape('box', {}), { required: ['side'] }] }, { kind: 'box', side: 1 }, { kind: 'box' }],
    [{ enum: [{ a: 1 }] }, { a: 1 }, { a: 2 }],
    [{ const: {} }, {}, { a: 1 }],
    [{ not: { required: ['a', 'b'] } }, { a: 1 }, { a: 1, b: 1 }],
    [
      { anyOf: [shape('a', { x: size }), shape('b', { y: { $ref: '#/anyOf/0/properties/x' } })] },
      { kind: 'b', y: 1 },
      { kind: 'b', y: '' },
    ],
  ])("is also taken off a caller's function, and still checked: %j", (parameters, good, bad) => {
    const tool = callerTool({ type: 'function', function: { name: 'f', parameters, strict: true } });
    const shown = tool.definition.function;
    expect(Object.keys(shown.parameters).filter((key) => key in parameters)).toEqual([]);
    expect(shown.strict).toBeUndefined();
    expect(compileSchema(shown.parameters)(good)).toBeNull();
    expect([tool.checkArguments(good), tool.checkArguments(bad)]).toEqual([null, expect.stringContaining('must')]);
  });
});

test.each([
  [['3 rows'], { rows: [1, 2, 3] }, '3 rows\n{"rows":[1,2,3]}'],
  [['Done'], { rows: [] }, 'Done\n{"rows":[]}'],
  [[], 0, '0'],
  [[], [], '[]'],
  [['{\n "b": 2, "a": 1}'], { a: 1, b: 2 }, '{\n "b": 2, "a": 1}'],
  [['Café'], { result: 'Café' }, 'Café'],
  [['{"a":1}', '{"a":2}'], { result: [{ a: 1 }, { a: 2 }] }, '{"a":1}\n{"a":2}'],
])('structured content beside %j is shown unless it is a copy', (texts, structuredContent, expected) => {
  expect(textOfResult({ content: texts.map((text) => ({ type: 'text', text })), structuredContent })).toBe(expected);
});

describe('hiding secrets', () => {
  test("one is found deep in a reply, also as it is quoted in a call's arguments", () => {
    const secret = 'k3y"with/quote';
    const replyWith = (key) => ({
      message: { role: 'assistant', content: null, tool_calls: [{ function: { arguments: JSON.stringify({ key }) } }] },
    });
    expect(replyWithoutSecrets(replyWith(secret), hiderOf([secret]))).toEqual(replyWith('[secret]'));
  });

  /** The text as an answer, as live text, and as a tool's result and error. */
  function everywhere(text, secret) {
    let live = '';
    const stream = new LiveText([secret], (piece) => {
      live += piece;
    });
    for (const character of text) stream.add(character);
    stream.flush();
    const results = new Results(1000, [secret]);
    const answer = replyWithoutSecrets(
      { message: { role: 'assistant', content: text } },
      hiderOf(secretsInContent([secret])),
    ).message.content;
    return [...new Set([answer, live, results.whole(text, null).content, results.whole(text, 'error').content])];
  }

  test.each([
    'anything',
    'Password',
    'postgres',
    'not-needed',
    'lm-studio',
    '12345678',
    'responsibilities',
    'contraseña',
  ])('leaves the word %s, except where it stands as a credential', (word) => {
    expect(everywhere(`I could not find ${word}.`, word)).toEqual([`I could not find ${word}.`]);
    expect(everywhere(`Bearer ${word}, db://me:${word}@host`, word)[0]).not.toContain(word);
  });

  test.each([
    'sk-a1B2c3D4',
    'hunter22',
    'team-48213377',
    'qzjxkvbwpfmdhgty',
    'aBcDeFgHiJ',
    'tool-secret',
    'correct-horse-battery',
    '7312045598811234561',
  ])('removes the key %s', (key) => expect(everywhere(`It is ${key}.`, key)).toEqual(['It is [secret].']));

  test("knows those in a provider's headers and a proxy's address", () => {
    const headers = { 'X-Team': 'night-shift', 'Helicone-Auth': 'Bearer gateway-secret' };
    const config = { providers: new Map([['t', { base_url: '', headers }]]), keys: [], webhooks: {}, tools: new Map() };
    expect(collectSecrets({ ...config, proxy: { https: 'http://me:proxy-secret@127.0.0.1' } }, {})).toEqual([
      'gateway-secret',
      'proxy-secret',
    ]);
  });
});
