import { pipeline, type Readable, type Transform } from 'node:stream';
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib';
import type { Dispatcher } from 'undici';

// Without `finishFlush`, an empty body would be an error.
const unzip = (): Transform => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
const DECOMPRESSORS = new Map<string, () => Transform>([
  ['gzip', unzip],
  ['deflate', unzip],
  ['br', (): Transform => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })],
]);
const TEXT_TYPE = /^text\/|[/+-](json|ndjson|xml|yaml|javascript)\s*(;|$)/i;

/** The tool answered, in a form that cannot be turned into text. */
export class UnreadableBody extends Error {}

/** Reads a little over `maxBytes` of text at most, however far the body would unpack. */
export async function readBodyText(
  { headers, body }: Dispatcher.ResponseData,
  maxBytes: number,
): Promise<{ text: string; whole: boolean }> {
  const type = String(headers['content-type'] ?? '');
  let text = '';
  let bytes = 0;
  try {
    const decoder = decoderFor(type);
    for await (const chunk of decompressed(body, String(headers['content-encoding'] || 'identity').toLowerCase())) {
      const piece = decoder.decode(chunk, { stream: true });
      text += piece;
      bytes += Buffer.byteLength(piece);
      if (bytes > maxBytes) break;
    }
    if (bytes <= maxBytes) text += decoder.decode();
  } finally {
    body.on('error', () => {}).destroy();
  }
  const isBinary = !TEXT_TYPE.test(type) && (text.includes('\0') || (type !== '' && text.includes('\ufffd')));
  if (isBinary) return { text: `[Not shown: ${type.slice(0, 100) || 'binary data'}]`, whole: true };
  return { text, whole: bytes <= maxBytes };
}

function decoderFor(type: string): InstanceType<typeof TextDecoder> {
  // "binary" is what `file` and the servers that ask it call no charset at all.
  const charset = /charset="?(?!binary)([\w.:-]+)/i.exec(type)?.[1];
  try {
    return new TextDecoder(charset);
  } catch {
    throw new UnreadableBody(`its charset is ${charset}`);
  }
}

function decompressed(body: Readable, encoding: string): AsyncIterable<Buffer> {
  if (encoding === 'identity') return body;
  const decompressor = DECOMPRESSORS.get(encoding);
  if (!decompressor) throw new UnreadableBody(`its Content-Encoding is ${encoding}`);
  // An error of either stream reaches whoever reads the last.
  return pipeline(body, decompressor(), () => {});
}
