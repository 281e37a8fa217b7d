import { invalid, Refusal } from '../../shared/domain/refusal.js';
import { MAX_JOB_BYTES, MAX_JSON_DEPTH } from '../../shared/domain/sizes.js';

export const LINE_BREAK = /\r\n|\r|\n/g;

/** Decodes UTF-8 and drops a BOM. No piece ends between the two halves of a CRLF. */
export async function* decodeUtf8(bytes: AsyncIterable<Uint8Array>, param: string | null): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  const decode = (chunk?: Uint8Array): string => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw notUtf8(param);
    }
  };
  let carried = '';
  for await (const chunk of bytes) {
    const text = carried + decode(chunk);
    // UTF-16 without a BOM can be valid UTF-8, with a NUL beside each letter.
    if (text.includes('\0')) throw notUtf8(param, ': it has NUL bytes, as UTF-16 does');
    carried = text.endsWith('\r') ? '\r' : '';
    yield carried ? text.slice(0, -1) : text;
  }
  yield carried + decode();
}

function notUtf8(param: string | null, sign = ''): Refusal {
  return invalid(
    param,
    `${param ?? 'The body'} is not UTF-8 text${sign}. In a spreadsheet, save it as "CSV UTF-8"; in an editor, save it with the encoding UTF-8.`,
  );
}

export function rowTooLarge(line: number, fix = 'Shorten or split it.'): Refusal {
  const message = `The row on line ${line} is larger than ${MAX_JOB_BYTES / 2 ** 20} MB, the limit for one job. ${fix}`;
  return new Refusal('too_large', message, null, [{ line, message }]);
}

export function optionTooLarge(name: string): Refusal {
  return new Refusal('too_large', `${listNames([name])} may be at most ${MAX_JOB_BYTES / 2 ** 20} MB.`);
}

export function rowTooDeep(line: number): Refusal {
  const message = `The JSON on line ${line} is nested more than ${MAX_JSON_DEPTH} levels deep, the limit. Flatten it.`;
  return new Refusal('invalid_request', message, null, [{ line, message }]);
}

/** Names for a message, cut short so that a mistaken file cannot make it huge. */
export function listNames(names: string[]): string {
  const shown = names.slice(0, 12).map((name) => JSON.stringify(name.length > 40 ? `${name.slice(0, 40)}…` : name));
  return (names.length > shown.length ? [...shown, '…'] : shown).join(', ') || 'none';
}

export async function* prepend(head: string, rest: AsyncIterable<string>): AsyncGenerator<string> {
  yield head;
  yield* rest;
}
