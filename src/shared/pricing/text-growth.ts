// A server does not count the bytes that it was sent, but what its chat template and its tokenizer make of them.

/** `\u` and four digits. */
const ESCAPE_BYTES = 6;
/** By character code: the tokens that a JSON writer other than ours can add for it. */
const ASCII_GROWTH = new Uint8Array(128);
for (const [characters, tokens] of [
  [':', ' '.length],
  // A line break, and an indent, which is a token however wide it is.
  [',[]{}', 2],
  // Jinja and Go escape these, to be safe inside HTML.
  ["<>&'\x7f", ESCAPE_BYTES - 1],
] as const) {
  for (const character of characters) ASCII_GROWTH[character.charCodeAt(0)] = tokens;
}

/** Normalising takes time that is quadratic in a run of combining marks, so it is done in short pieces. */
const PIECE = /.{1,128}/gsu;

/** The most that is added when JSON is written again with spaces, indents, and escapes for all but plain ASCII. */
export function growthAsJson(json: string): number {
  let rewritten = 0;
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    rewritten += code < ASCII_GROWTH.length ? 1 + (ASCII_GROWTH[code] as number) : ESCAPE_BYTES;
  }
  return rewritten - Buffer.byteLength(json);
}

/** The most bytes that are added by the Unicode forms that tokenizers use. One character can become eighteen. */
export function growthWhenNormalised(text: string): number {
  if (Buffer.byteLength(text) === text.length) return 0;
  let growth = 0;
  for (const [piece] of text.matchAll(PIECE)) {
    const bytes = Buffer.byteLength(piece);
    if (bytes === piece.length) continue;
    const normalised = Math.max(Buffer.byteLength(piece.normalize('NFC')), Buffer.byteLength(piece.normalize('NFKC')));
    growth += Math.max(0, normalised - bytes);
  }
  return growth;
}
