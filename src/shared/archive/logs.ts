import { promisify } from 'node:util';
import { brotliCompressSync, brotliDecompress, constants } from 'node:zlib';
import type { Database, Tables } from './tables.js';

const decompress = promisify(brotliDecompress);
/** As small as zlib's quickest level, in about half the time. */
const QUICK = { [constants.BROTLI_PARAM_QUALITY]: 1 };
const NEWLINE = Buffer.from('\n');

/** A page of a long log is read without unpacking the rest. */
const MAX_PIECE_ENTRIES = 100;
const MAX_PIECE_BYTES = 1_000_000;

export type LogPiece = Tables['logs'];

/** `entries` are JSON, and the first is number `start` of its log. */
export function packLog(jobId: string, start: number, entries: readonly Buffer[]): LogPiece[] {
  const pieces: LogPiece[] = [];
  let lines: Buffer[] = [];
  let [from, bytes] = [0, 0];
  for (const [i, entry] of entries.entries()) {
    lines.push(entry, NEWLINE);
    bytes += entry.length + 1;
    if (i + 1 < entries.length && i + 1 - from < MAX_PIECE_ENTRIES && bytes < MAX_PIECE_BYTES) continue;
    // The result keeps its whole chunk, which by default is many times the size of a short log.
    const chunkSize = constants.Z_MIN_CHUNK + (bytes >> 2);
    const packed = brotliCompressSync(Buffer.concat(lines, bytes - 1), { params: QUICK, chunkSize });
    pieces.push({ job_id: jobId, start: start + from, stop: start + i + 1, entries: packed });
    [lines, from, bytes] = [[], i + 1, 0];
  }
  return pieces;
}

export async function unpackPiece(entries: Uint8Array): Promise<string[]> {
  return (await decompress(entries)).toString().split('\n');
}

export class ArchivedLogs {
  constructor(private readonly db: Database) {}

  /** The entries from number `from` up to `to`, as JSON. */
  async read(jobId: string, from: number, to: number): Promise<string[]> {
    const pieces = await this.db
      .selectFrom('logs')
      .select(['start', 'entries'])
      .where('job_id', '=', jobId)
      .where('start', '<', to)
      .where('stop', '>', from)
      .orderBy('start')
      .execute();
    const log: string[] = [];
    for (const { start, entries } of pieces) {
      const lines = await unpackPiece(entries);
      for (const [i, line] of lines.entries()) if (start + i >= from && start + i < to) log[start + i - from] = line;
    }
    return log;
  }
}
