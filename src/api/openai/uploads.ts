import { Readable } from 'node:stream';
import { newId } from '../../shared/domain/ids.js';
import { Refusal } from '../../shared/domain/refusal.js';
import type { Store } from '../../shared/store/store.js';
import { deadlineForNewWork } from '../submit/intake.js';
import { commit, OPENAI_PREFIX, Shelf, type Shelved } from './shelf.js';

/** How long the chunks of an upload outlive an API that died while it stored them. */
const LEASE_MS = 30_000;

export interface StoredFile extends Shelved {
  filename: string;
  bytes: number;
  chunks: number;
  createdAt: number;
  expiresAt: number;
}

export const uploads = new Shelf<StoredFile>('files');

/** Whole or not at all: the chunks are staged under a lease, and one write makes the file exist. */
export async function storeUpload(
  store: Store,
  content: AsyncIterable<Buffer>,
  { owner, filename, keepMs }: Pick<StoredFile, 'owner' | 'filename'> & { keepMs: number },
): Promise<StoredFile> {
  const { redis } = store;
  const id = newId('batch').replace('batch_', 'file-');
  const key = contentKey(id);
  let [chunks, bytes] = [0, 0];
  try {
    for await (const chunk of content) {
      await deadlineForNewWork(store);
      await commit(redis.multi().hset(key, chunks++, chunk).pexpire(key, LEASE_MS));
      bytes += chunk.length;
    }
    if ((await redis.hlen(key)) !== chunks) {
      throw new Refusal('unavailable', 'Redis lost a part of the file, and nothing was stored. Try again.');
    }
  } catch (error) {
    // Where Redis cannot be reached, the lease runs out.
    redis.unlink(key).catch(() => {});
    throw error;
  }
  const createdAt = Date.now();
  const file = { id, owner, filename, bytes, chunks, createdAt, expiresAt: createdAt + keepMs };
  await uploads.put(store, file, keepMs, redis.multi().pexpire(key, keepMs));
  return file;
}

export function openUpload({ redis }: Store, { id, chunks }: StoredFile): Readable {
  async function* read(): AsyncGenerator<Buffer> {
    for (let number = 0; number < chunks; number++) {
      const chunk = await redis.hgetBuffer(contentKey(id), String(number));
      if (!chunk) throw new Refusal('not_found', `${id} was deleted, or expired, while it was being read.`);
      yield chunk;
    }
  }
  return Readable.from(read(), { objectMode: false });
}

export async function removeUpload(store: Store, file: StoredFile): Promise<void> {
  await Promise.all([uploads.remove(store, file), store.redis.unlink(contentKey(file.id))]);
}

function contentKey(id: string): string {
  return `${OPENAI_PREFIX}content:${id}`;
}
