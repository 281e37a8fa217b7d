import type { Transform } from 'node:stream';
import { createBrotliDecompress, createUnzip, type Zlib } from 'node:zlib';
import type { Dispatcher } from 'undici';
import type { Deadline } from './deadline.js';
import { type BodyReader, MAX_REPLY_BYTES, type ResponseHead, type ResponseHeaders } from './read-body.js';

export interface Exchange {
  path: string;
  /** In the pieces that its run keeps. */
  body: readonly Buffer[];
  asksForStream: boolean;
  deadline: Deadline;
  readerFor(head: ResponseHead): BodyReader;
}

/** Makes one request, with no retry and no redirect. Whatever the status, it gives what the reader made of the body. */
export type Post = (exchange: Exchange) => Promise<unknown>;

/** undici keeps a body until the reply has come. A larger one is handed over so that a call that waits holds no copy. */
const MOST_KEPT_BYTES = 32 * 1024;

type Decompressor = Transform & Zlib;

/** Nobody asks for these, but a gateway may send one all the same. */
const DECOMPRESSORS = new Map<string, () => Decompressor>([
  ['gzip', createUnzip],
  ['x-gzip', createUnzip],
  ['deflate', createUnzip],
  ['br', createBrotliDecompress],
]);

export function postTo(baseUrl: string, headers: Record<string, string>, dispatcher: Dispatcher): Post {
  const { origin, pathname, search } = new URL(baseUrl);
  const folder = pathname.replace(/\/+$/, '');
  const headerList = Object.entries(headers).flat();
  return (exchange) =>
    new Promise((resolve, reject) => {
      const length = exchange.body.reduce((sum, piece) => sum + piece.length, 0);
      const body = length > MOST_KEPT_BYTES ? joinedWhenWritten(exchange.body) : Buffer.concat(exchange.body, length);
      const request: Dispatcher.DispatchOptions = {
        origin,
        path: folder + exchange.path + search,
        method: 'POST',
        headers: [...headerList, 'content-length', String(length)],
        body: body as Buffer,
        // llama.cpp hangs up after a stream without saying so. A call sent on that connection would be charged as lost.
        reset: exchange.asksForStream || undefined,
      };
      dispatcher.dispatch(request, new ResponseHandler(exchange, resolve, reject));
    });
}

/** As one chunk, since each would be a system call of its own. */
function* joinedWhenWritten(pieces: readonly Buffer[]): Iterable<Buffer> {
  yield Buffer.concat(pieces);
}

/** A reply brings dozens of headers and few are wanted, so each is decoded only when it is asked for. */
class RawHeaders implements ResponseHeaders {
  /** Names and values, in turn. */
  constructor(private readonly raw: Buffer[]) {}

  /** A header that comes again with another value has both, as a list. */
  get(name: string): string | undefined {
    let found: string | undefined;
    for (let i = 0; i < this.raw.length; i += 2) {
      const given = this.raw[i] as Buffer;
      if (given.length !== name.length || given.toString().toLowerCase() !== name) continue;
      const value = (this.raw[i + 1] as Buffer).toString();
      found = found && found !== value ? `${found},${value}` : value;
    }
    return found;
  }
}

/** undici's callbacks, which cost far less than a stream for each reply. */
class ResponseHandler implements Dispatcher.DispatchHandlers {
  private hangUp: ((error: Error) => void) | undefined;
  private failure: Error | undefined;
  private reader: BodyReader | undefined;
  private decompressor: Decompressor | undefined;

  constructor(
    private readonly exchange: Exchange,
    private readonly resolve: (body: unknown) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    exchange.deadline.onAbort = () => this.fail(new Error('The call was aborted.'));
  }

  onConnect(hangUp: (error: Error) => void): void {
    if (this.failure) hangUp(this.failure);
    else this.hangUp = hangUp;
  }

  onHeaders(status: number, raw: Buffer[], resume: () => void): boolean {
    if (status < 200) return true;
    const headers = new RawHeaders(raw);
    this.reader = this.exchange.readerFor({ status, headers });
    this.decompressor = DECOMPRESSORS.get(headers.get('content-encoding')?.toLowerCase() ?? '')?.()
      .on('data', (chunk) => this.pass(chunk))
      .on('drain', resume)
      .on('end', () => this.end())
      .on('error', (error) => this.fail(error));
    return true;
  }

  onData(chunk: Buffer): boolean {
    if (this.decompressor) this.decompressor.write(chunk);
    else this.pass(chunk);
    // undici drops the rest of a paused reply if its server hangs up, so only one that is too large is paused.
    return (this.decompressor?.writableLength ?? 0) <= MAX_REPLY_BYTES;
  }

  onComplete(): void {
    if (this.decompressor) this.decompressor.end();
    else this.end();
  }

  onError(error: Error): void {
    // What is still being unpacked may complete a stream.
    if (this.decompressor && !this.failure) this.decompressor.flush(() => this.fail(error));
    else this.fail(error);
  }

  private fail(error: Error): void {
    if (this.failure) return;
    this.failure = error;
    this.end(error);
    this.decompressor?.destroy();
    this.hangUp?.(error);
  }

  private end(breakOff?: Error): void {
    try {
      if (this.reader) this.resolve(this.reader.end(breakOff));
      else this.reject(breakOff);
    } catch (error) {
      this.reject(error);
    }
  }

  private pass(chunk: Buffer): void {
    try {
      this.reader?.add(chunk);
    } catch (error) {
      this.fail(error as Error);
    }
  }
}
