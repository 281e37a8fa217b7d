import type { JsonObject } from '../../shared/domain/messages.js';
import { isObject, objectOr, objectsIn, stringOr } from './protocol.js';

/** The fields that arrive in pieces. Any other is sent whole, and sometimes in every chunk. */
const PIECEWISE = new Set(['arguments', 'refusal', 'reasoning', 'reasoning_content', 'text', 'summary', 'thinking']);

export async function collectChatStream(
  events: AsyncIterable<string>,
  onText: (text: string) => void,
): Promise<JsonObject | null> {
  const body: JsonObject = {};
  const choice: JsonObject = {};
  const message: JsonObject = {};
  const parts: JsonObject[] = [];
  const calls: JsonObject[] = [];
  const details: JsonObject[] = [];
  let done = false;

  for await (const data of events) {
    done ||= data.startsWith('[DONE]');
    // Reading on to the end keeps the connection for the next call.
    if (done) continue;
    const { choices, ...chunk } = objectOr(JSON.parse(data));
    if (chunk.error) return chunk;
    const { delta, ...ending } = objectsIn(choices)[0] ?? {};
    const { content, tool_calls, reasoning_details, ...rest } = objectOr(delta);
    merge(body, chunk);
    merge(choice, ending);
    merge(message, rest);
    for (const piece of objectsIn(tool_calls)) addCall(calls, piece);
    for (const piece of objectsIn(reasoning_details)) addPart(details, piece);
    for (const piece of typeof content === 'string' ? [{ type: 'text', text: content }] : objectsIn(content)) {
      if (piece.text === '') continue;
      addPart(parts, piece);
      if (piece.type === 'text') onText(stringOr(piece.text));
    }
  }

  // Each sign of a proper end is left out by some provider, and a proxy can add [DONE] to a broken stream.
  if ([done, choice.finish_reason, body.usage].filter(Boolean).length < 2) return null;
  message.content = parts.length === 1 && parts[0]?.type === 'text' ? parts[0].text : parts;
  message.tool_calls = calls;
  if (details.length > 0) message.reasoning_details = details;
  return { ...body, choices: [{ ...choice, message }] };
}

/** Some providers give no index, or 0 for every call, so a new id starts a new call too. */
function addCall(calls: JsonObject[], piece: JsonObject): void {
  const open = calls.findLast((call) => call.index === piece.index || piece.index === undefined);
  const isNew = piece.id ? piece.id !== open?.id && Boolean(open?.id) : startsAgain(open, piece);
  if (open && !isNew) merge(open, piece);
  else calls.push(piece);
}

/** Where there are no ids either, a second name marks the next call. */
function startsAgain(open: JsonObject | undefined, piece: JsonObject): boolean {
  return !open?.id && Boolean(objectOr(open?.function).name) && Boolean(objectOr(piece.function).name);
}

function addPart(parts: JsonObject[], piece: JsonObject): void {
  const last = parts.at(-1);
  // Encrypted blocks, which have `data`, are whole and must stay apart.
  if (last && last.type === piece.type && last.index === piece.index && !piece.data) merge(last, piece);
  else parts.push(piece);
}

function merge(whole: JsonObject, piece: JsonObject): void {
  for (const [key, value] of Object.entries(piece)) {
    if (value === null || key === '__proto__') continue;
    const before = whole[key];
    if (PIECEWISE.has(key) && typeof before === 'string' && typeof value === 'string') whole[key] = before + value;
    else if (PIECEWISE.has(key) && Array.isArray(before)) for (const part of objectsIn(value)) addPart(before, part);
    else if (isObject(before) && isObject(value)) merge(before, value);
    else if (value !== '' || before === undefined) whole[key] = value;
  }
}
