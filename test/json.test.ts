import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { isJsonObject, parseJson, parseJsonAsWritten, stringifyJson } from '../src/shared/domain/json.js';
import { MAX_JSON_VALUES, refuseCostlyJson } from '../src/shared/domain/sizes.js';

const ID = '7312045598811234561';

describe('numbers', () => {
  test.each([
    ID,
    `-${ID}`,
    '9007199254740993',
    '1000000000000000000000000',
    '0.1234567890123456789',
    '12345678901234.567',
    '1.00000000000000000001',
    '1e400',
    '-2.5E-400',
  ])('%s keeps its digits wherever it stands', (number) => {
    for (const text of [number, `[${number},${number}]`, `{"a\\\\":{"b":[1,"\\"${number}",${number}]}}`]) {
      expect(stringifyJson(parseJson(text))).toBe(text);
    }
    expect(String(parseJson(number))).toBe(number);
    expect(isJsonObject(parseJson(number))).toBe(false);
  });

  test('JSON that doubles can hold is read and written as the native functions do', () => {
    const safe = fc.jsonValue().map((value) => JSON.stringify(value, (_, v) => (Math.abs(v) >= 2 ** 53 ? ID : v)));
    fc.assert(
      fc.property(safe, (text) => {
        expect(parseJson(text)).toStrictEqual(JSON.parse(text));
        expect(stringifyJson(parseJson(`[${text},${ID}]`))).toBe(`[${text},${ID}]`);
      }),
      { seed: 1, numRuns: 300 },
    );
    expect(parseJson('[9007199254740991,1.500000000000000000,0.0000000000000000,1e300]')).toEqual([
      9007199254740991, 1.5, 0, 1e300,
    ]);
  });

  test('a key named __proto__ stays data', () => {
    const text = `{"__proto__":{"id":${ID}},"b":{"__proto__":${ID}}}`;
    expect(stringifyJson(parseJson(text))).toBe(text);
    expect(Object.getPrototypeOf(parseJson(text))).toBe(Object.prototype);
  });

  test.each([`{${ID}:1}`, `[0${ID}]`, `[${ID}.]`, `[${ID}`])('%s is still not JSON', (text) => {
    expect(() => parseJson(text)).toThrow(SyntaxError);
  });

  test('data for a template keeps the form of its numbers too', () => {
    expect(stringifyJson(parseJsonAsWritten('{"a":[1.50,1e3,-0,2]}'))).toBe('{"a":[1.50,1e3,-0,2]}');
  });
});

describe('limits', () => {
  const list = (item: string, count: number) => `[${Array(count).fill(item).join(' , ')}]`;

  test.each(['{ }', '[]', '0', '"a,[\\"{"'])('each %s counts as one value', (item) => {
    refuseCostlyJson(list(item, MAX_JSON_VALUES - 1));
    expect(() => refuseCostlyJson(list(item, MAX_JSON_VALUES))).toThrow('at most 100,000 values');
  });

  test('64 levels pass, and 65 do not', () => {
    refuseCostlyJson(`${'['.repeat(64)}1${']'.repeat(64)}`);
    expect(() => refuseCostlyJson('['.repeat(65))).toThrow('at most 64 levels');
  });
});
