import { createParser } from 'eventsource-parser';
import { stringifyJson } from '../../../shared/domain/json.js';
import { Refusal } from '../../../shared/domain/refusal.js';
import { refuseCostlyJson } from '../../../shared/domain/sizes.js';
import type { Collector } from '../protocol.js';
import { jsonIn } from '../untrusted-json.js';

const MB = 1024 * 1024;
export const MAX_REPLY_BYTES = 16 * MB;
/** Room for the longest replies, at some 300 bytes of framing for each token. */
const MAX_STREAM_BYTES = 64 * MB;
const MAX_STREAM_EVENTS = 500_000;
/** What a stream has added up to is measured each time that this much more has come. */
const BYTES_BETWEEN_CHECKS = 2 * MB;

const utf8 = new TextDecoder();

/** By their names in lower case. */
export type ResponseHeaders = Pick<ReadonlyMap<string, string>, 'get'>;

export interface ResponseHead {
  status: number;
  headers: ResponseHeaders;
}

export interface BodyReader {
  /** Throws once there is too much. */
  add(chunk: Uint8Array): void;
  /** Gives the body. `breakOff` is the error that ended it early, which is thrown unless it does not matter. */
  end(breakOff?: unknown): unknown;
}

/** A server may answer a request for a stream with a plain reply or error, and the other way round. */
export function isStream({ status, headers }: ResponseHead, askedFor: boolean): boolean {
  const type = headers.get('content-type') ?? '';
  return status < 300 && (askedFor ? !type.includes('json') : type.includes('event-stream'));
}

/** Gives the body's JSON, or else its text. */
export function wholeBodyReader(status: number): BodyReader {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  return {
    add(chunk): void {
      bytes += chunk.length;
      refuseOver(MAX_REPLY_BYTES, bytes);
      chunks.push(chunk);
    },
    end(breakOff): unknown {
      try {
        if (breakOff) throw breakOff;
        const text = utf8.decode(Buffer.concat(chunks));
        return jsonIn(text) ?? text;
      } catch (error) {
        // An error's status says enough.
        if (status >= 300) return '';
        throw error;
      }
    },
  };
}

/** Gives what the events add up to. */
export function streamReader(collector: Collector): BodyReader {
  const decoder = new TextDecoder();
  let [events, bytes, lastEventAt, checkedAt] = [0, 0, 0, 0];
  const parser = createParser({
    onEvent(event) {
      if (++events > MAX_STREAM_EVENTS) throw tooLarge(`A stream may have ${MAX_STREAM_EVENTS} events.`);
      lastEventAt = bytes;
      if (event.data) collector.add(event);
    },
  });
  return {
    add(chunk): void {
      bytes += chunk.length;
      refuseOver(MAX_STREAM_BYTES, bytes);
      refuseOver(MAX_REPLY_BYTES, bytes - lastEventAt);
      parser.feed(decoder.decode(chunk, { stream: true }));
      if (bytes - checkedAt < BYTES_BETWEEN_CHECKS) return;
      checkedAt = bytes;
      refuseCostly(collector);
    },
    end(breakOff): unknown {
      try {
        if (breakOff) throw breakOff;
        // Not every server ends its last event with an empty line.
        parser.feed('\n\n');
      } catch (error) {
        // A reply that has come whole is paid for, whatever then happens to the connection.
        if (error instanceof Refusal || !collector.hasEnded()) throw error;
      }
      refuseCostly(collector);
      return collector.body();
    },
  };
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
