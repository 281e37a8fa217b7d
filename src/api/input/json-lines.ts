import type { Row } from '../../shared/domain/batch.js';
import type { JsonObject } from '../../shared/domain/messages.js';
import { MAX_JOB_BYTES, refuseDeepJson } from '../../shared/domain/sizes.js';
import { type PromptSource, rowFromJson } from './json-row.js';
import { LINE_BREAK, rowTooDeep, rowTooLarge } from './text.js';

export async function* readJsonLines(text: AsyncIterable<string>, source: PromptSource): AsyncGenerator<Row> {
  let line = 1;
  let pending = '';
  for await (const piece of text) {
    // Splitting at one character is many times quicker than at a pattern.
    for (const [index, part] of piece.split(piece.includes('\r') ? LINE_BREAK : '\n').entries()) {
      if (index > 0) {
        if (pending.trim()) yield parseLine(pending, line, source);
        pending = '';
        line++;
      }
      pending += part;
      if (pending.length > MAX_JOB_BYTES) throw rowTooLarge(line);
    }
  }
  if (pending.trim()) yield parseLine(pending, line, source);
}

function parseLine(text: string, line: number, source: PromptSource): Row {
  if (Buffer.byteLength(text) > MAX_JOB_BYTES) throw rowTooLarge(line);
  let value: unknown;
  try {
    // Trimming also drops the BOM that joining two files leaves at the start of a line.
    value = JSON.parse(text.trim());
  } catch (error) {
    return { line, problem: `Not valid JSON (${(error as Error).message}). Each line must be one whole JSON object.` };
  }
  try {
    refuseDeepJson(value);
  } catch {
    throw rowTooDeep(line);
  }
  let numbers: Map<string, string> | undefined;
  const numberText = (name: string): string | undefined => {
    numbers ??= numbersAsWritten(text);
    return numbers.get(`${name}:${(value as JsonObject)[name]}`);
  };
  return rowFromJson({ line, value, numberText }, source);
}

/** By name and parsed value, so that a nested field of the same name cannot put another number in its place. */
function numbersAsWritten(text: string): Map<string, string> {
  const fields = [...text.matchAll(/"([^"]*)"\s*:\s*(-?\d[\d.eE+-]*)/g)];
  return new Map(fields.map(([, name, digits = '']) => [`${name}:${Number(digits)}`, digits]));
}
