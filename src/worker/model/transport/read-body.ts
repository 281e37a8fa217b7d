import { pipeline, type Transform } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { createParser } from 'eventsource-parser';
import { stringifyJson } from '../../../shared/domain/json.js';
import { Refusal } from '../../../shared/domain/refusal.js';
import { refuseCostlyJson } from '../../../shared/domain/sizes.js';
import type { Collector } from '../protocol.js';
import { jsonIn } from '../untrusted-json.js';
import type { HttpResponse } from './provider-client.js';

const MB = 1024 * 1024;
export const MAX_REPLY_BYTES = 16 * MB;
/** Room for the longest replies, at some 300 bytes of framing for each token. */
const MAX_STREAM_BYTES = 64 * MB;
const MAX_STREAM_EVENTS = 500_000;
/** What a stream has added up to is measured each time that this much more has come. */
const BYTES_BETWEEN_CHECKS = 2 * MB;

/** Nobody asks for these, but a gateway may send one all the same. */
const DECOMPRESSORS = new Map<string, () => Transform>([
  ['gzip', createUnzip],
  ['x-gzip', createUnzip],
  ['deflate', createUnzip],
  ['br', createBrotliDecompress],
]);
const utf8 = new TextDecoder();

/** A server may answer a request for a stream with a plain reply or error, and the other way round. */
export function isStream({ status, headers }: HttpResponse, askedFor: boolean): boolean {
  const type = headers.get('content-type') ?? '';
  return status < 300 && (askedFor ? !type.includes('json') : type.includes('event-stream'));
}

/** The body's JSON, or else its text. */
export async function readBody(response: HttpResponse): Promise<unknown> {
  try {
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    for await (const chunk of bytesOf(response)) {
      bytes += chunk.length;
      refuseOver(MAX_REPLY_BYTES, bytes);
      chunks.push(chunk);
    }
    const text = utf8.decode(Buffer.concat(chunks));
    return jsonIn(text) ?? text;
  } catch (error) {
    // An error's status says enough.
    if (response.status >= 300) return '';
    throw error;
  }
}

/** Reads on past the last event, which keeps the connection for the next call. */
export async function readStream(response: HttpResponse, collector: Collector): Promise<void> {
  let events = 0;
  let bytes = 0;
  let lastEventAt = 0;
  const parser = createParser({
    onEvent(event) {
      if (++events > MAX_STREAM_EVENTS) throw tooLarge(`A stream may have ${MAX_STREAM_EVENTS} events.`);
      lastEventAt = bytes;
      if (event.data) collector.add(event);
    },
  });
  const decoder = new TextDecoder();
  let checkedAt = 0;
  try {
    for await (const chunk of bytesOf(response)) {
      bytes += chunk.length;
      refuseOver(MAX_STREAM_BYTES, bytes);
      refuseOver(MAX_REPLY_BYTES, bytes - lastEventAt);
      parser.feed(decoder.decode(chunk, { stream: true }));
      if (bytes - checkedAt < BYTES_BETWEEN_CHECKS) continue;
      checkedAt = bytes;
      refuseCostly(collector);
    }
    // Not every server ends its last event with an empty line.
    parser.feed('\n\n');
  } catch (error) {
    // A reply that has come whole is paid for, whatever then happens to the connection.
    if (error instanceof Refusal || !collector.hasEnded()) throw error;
  }
  refuseCostly(collector);
}

function bytesOf({ headers, body }: HttpResponse): AsyncIterable<Uint8Array> {
  const decompressor = DECOMPRESSORS.get(headers.get('content-encoding')?.toLowerCase() ?? '');
  // An error of the pipeline reaches whoever reads from its end.
  return decompressor ? pipeline(body, decompressor(), () => {}) : body;
}

function refuseCostly(collector: Collector): void {
  const json = stringifyJson(collector.body());
  refuseOver(MAX_REPLY_BYTES, json.length);
  refuseCostlyJson(json);
}

function refuseOver(limit: number, bytes: number): void {
  if (bytes > limit) throw tooLarge(`It is over ${limit / MB} MB.`);
}

function tooLarge(cause: string): Refusal {
  return new Refusal('too_large', `${cause} Set max_output_tokens.`);
}
