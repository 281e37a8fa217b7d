import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Busboy, type BusboyHeaders, type BusboyInstance } from '@fastify/busboy';
import { invalid, Refusal } from '../../shared/domain/refusal.js';
import { MAX_JOB_BYTES } from '../../shared/domain/sizes.js';
import { limitedBody, type Spool, spool } from './spool.js';
import { decodeUtf8, listNames, optionTooLarge } from './text.js';

export interface Upload {
  /** The caller closes it. */
  file: Spool;
  filename: string | undefined;
  fields: Map<string, string>;
}

/** Reads a form with one part named `file` and, in any order, text parts among `fieldNames`. */
export async function readUpload(request: IncomingMessage, fieldNames: string[]): Promise<Upload> {
  const form = openForm(request);
  const allowed = ['file', ...fieldNames];
  const parts = new Map<string, { stream: Readable; read: Promise<void> }>();
  const upload: Omit<Upload, 'file'> & { file?: Spool } = { filename: undefined, fields: new Map() };

  const readPart = async (name: string, stream: Readable, filename: string | undefined): Promise<void> => {
    if (name === 'file') Object.assign(upload, { filename, file: await spool(partBytes(stream)) });
    else upload.fields.set(name, await readField(name, stream));
  };

  try {
    await new Promise<void>((resolve, reject) => {
      form.on('error', (error) => reject(malformed(error)));
      form.on('file', (name = '', stream, filename) => {
        stream.on('error', (error) => reject(malformed(error)));
        if (form.destroyed) return;
        if (parts.has(name)) return reject(invalid(name, `The form has two parts named ${name}. Send one.`));
        if (!allowed.includes(name)) {
          return reject(invalid(name, `Unknown part ${listNames([name])}. The form takes ${listNames(allowed)}.`));
        }
        parts.set(name, { stream, read: readPart(name, stream, filename).catch(reject) });
      });
      pipeline(limitedBody(request), form)
        .then(() => Promise.all([...parts.values()].map((part) => part.read)))
        .then(
          () => resolve(),
          (error) => reject(malformed(error)),
        );
    });
  } catch (error) {
    form.destroy();
    for (const { stream } of parts.values()) stream.destroy();
    await Promise.all([...parts.values()].map((part) => part.read));
    await upload.file?.close();
    throw error;
  }
  if (!upload.file) throw invalid('file', 'The form has no part named file. With curl, add -F file=@rows.csv.');
  return { ...upload, file: upload.file };
}

function openForm(request: IncomingMessage): BusboyInstance {
  if (!/^multipart\/form-data/i.test(request.headers['content-type'] ?? '')) {
    throw invalid(null, 'Send the file as multipart/form-data. With curl, use -F file=@rows.csv.');
  }
  try {
    // Every part comes as bytes, so that text is decoded strictly and in one place.
    return new Busboy({ headers: request.headers as BusboyHeaders, isPartAFile: () => true });
  } catch (error) {
    throw malformed(error);
  }
}

async function* partBytes(stream: Readable): AsyncGenerator<Buffer> {
  try {
    yield* stream;
  } catch (error) {
    throw malformed(error);
  }
}

async function readField(name: string, stream: Readable): Promise<string> {
  let text = '';
  let size = 0;
  for await (const piece of decodeUtf8(partBytes(stream), name)) {
    text += piece;
    size += Buffer.byteLength(piece);
    if (size > MAX_JOB_BYTES) throw optionTooLarge(name);
  }
  return text;
}

function malformed(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  return invalid(null, `The body is not a whole multipart form (${(error as Error).message}). Send it again.`);
}
