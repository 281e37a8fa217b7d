import { isSameJson, stringifyJson } from '../../../shared/domain/json.js';
import type { JsonObject, Message } from '../../../shared/domain/messages.js';
import { packOf, QUOTED_LABEL } from '../../../shared/domain/packed-result.js';

/** JSON escapes a surrogate only where its other half is missing. An escaped backslash is matched to be passed over. */
const LONE_SURROGATE = /\\\\|\\ud[89a-f][0-9a-f]{2}/g;

const [OPEN, COMMA, END_LIST, CLOSE] = [Buffer.from('{'), Buffer.from(','), Buffer.from(']'), Buffer.from('}')];

/** A field's value or an item of its list, with the name or the punctuation that comes before it. */
interface Part {
  value: unknown;
  inList: boolean;
  pieces: Buffer[];
}

/** Encodes one run's requests, in any protocol. Whatever is as it was in the last request is not encoded again. */
export class BodyEncoder {
  private readonly packedTexts = new Map<string, Buffer>();
  private readonly lastParts = new Map<string, Part[]>();

  /** The messages to build a body from. `encode` puts the texts of packed results back in place of their labels. */
  labelled(messages: readonly Message[]): Message[] {
    return messages.map((message) => {
      const packed = packOf(message);
      if (packed) this.packedTexts.set(packed.labelled.content, packed.json);
      return packed?.labelled ?? message;
    });
  }

  encode(body: JsonObject): Buffer[] {
    const pieces: Buffer[] = [];
    for (const name of Object.keys(body)) {
      const value = body[name];
      if (value === undefined) continue;
      const isList = Array.isArray(value) && value.length > 0;
      const items = isList ? value : [value];
      const parts = this.lastParts.get(name) ?? [];
      if (parts.length === 0) this.lastParts.set(name, parts);

      pieces.push(pieces.length === 0 ? OPEN : COMMA);
      for (let i = 0; i < items.length; i++) {
        let part = parts[i];
        if (part?.inList !== isList || !isSameJson(part.value, items[i])) {
          const before = i > 0 ? ',' : `${stringifyJson(name)}:${isList ? '[' : ''}`;
          part = { value: items[i], inList: isList, pieces: this.piecesOf(before + stringifyJson(items[i])) };
          parts[i] = part;
        }
        for (const piece of part.pieces) pieces.push(piece);
      }
      if (isList) pieces.push(END_LIST);
    }
    pieces.push(CLOSE);
    return pieces;
  }

  private piecesOf(json: string): Buffer[] {
    // Every second text is a label.
    const texts = this.packedTexts.size > 0 ? json.split(QUOTED_LABEL) : [json];
    return texts.map((text, i) => (i % 2 ? (this.packedTexts.get(text) as Buffer) : Buffer.from(wellFormed(text))));
  }
}

/** Text that was cut in the middle of an emoji has half a character, for which providers refuse the whole request. */
export function wellFormed(json: string): string {
  return json.includes('\\ud') ? json.replace(LONE_SURROGATE, (found) => (found === '\\\\' ? found : '\ufffd')) : json;
}
