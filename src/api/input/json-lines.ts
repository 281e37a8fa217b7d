import type { Row } from '../../shared/domain/batch.js';
import { isJsonObject, parseJson, parseJsonAsWritten } from '../../shared/domain/json.js';
import { Refusal } from '../../shared/domain/refusal.js';
import { MAX_JOB_BYTES, refuseCostlyJson } from '../../shared/domain/sizes.js';
import { type PromptSource, rowFromJson } from './json-row.js';
import { LINE_BREAK, onLine, rowTooLarge } from './text.js';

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
    refuseCostlyJson(text);
    // Trimming also drops the BOM that joining two files leaves at the start of a line.
    value = parseRow(text.trim(), source);
  } catch (error) {
    if (error instanceof Refusal) throw onLine(line, error);
    return { line, problem: `Not valid JSON (${(error as Error).message}). Each line must be one whole JSON object.` };
  }
  return rowFromJson({ line, value }, source);
}

/** Numbers that become text, in a template or as an id, are taken as they were written. */
function parseRow(text: string, { template }: PromptSource): unknown {
  if (template) return parseJsonAsWritten(text);
  const value = parseJson(text);
  if (isJsonObject(value) && typeof value.custom_id === 'number') {
    value.custom_id = parseJsonAsWritten<typeof value>(text).custom_id;
  }
  return value;
}
