import { createHash } from 'node:crypto';
import { Refusal } from '../../shared/domain/refusal.js';
import type { Reply } from '../../shared/store/call-bundler.js';
import { keys } from '../../shared/store/keys.js';
import type { Store } from '../../shared/store/store.js';
import type { Resolver } from '../../shared/work/resolver.js';

/** What accepting or changing work needs. */
export interface Intake {
  store: Store;
  resolver: Resolver;
  /** Asks for due jobs to be enqueued, without waiting: they are stored, and a later pass would find them too. */
  dispatchSoon(): void;
}

export interface Submitter {
  /** The key's name, where there are keys. */
  owner: string | undefined;
  idempotency?: { key: string; fingerprint: string };
}

/** The rest is kept for the work that has been accepted. */
const MEMORY_SHARE_FOR_NEW_WORK = 0.8;
/** Less than the time for which the API waits for a reply. */
const DEADLINE_MS = 1500;

/** Refuses new work when Redis is nearly full. Otherwise gives a deadline, by Redis's clock, for storing it. */
export async function deadlineForNewWork(store: Store): Promise<number> {
  const [memory, deadline] = await Promise.all([store.redis.info('memory'), deadlineForChange(store)]);
  const [used = 0, most = 0] = ['used_memory', 'maxmemory'].map((name) =>
    Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(memory)?.[1]),
  );
  if (most > 0 && used >= most * MEMORY_SHARE_FOR_NEW_WORK) {
    throw new Refusal(
      'unavailable',
      'Redis has used 80% of its maxmemory, so new work is refused. Delete ended batches, or raise maxmemory.',
    );
  }
  return deadline;
}

export async function deadlineForChange(store: Store): Promise<number> {
  const [seconds, microseconds] = await store.redis.time();
  return Number(seconds) * 1000 + Number(microseconds) / 1000 + DEADLINE_MS;
}

export function storedIdempotency({ owner, idempotency }: Submitter): Submitter['idempotency'] {
  return (
    idempotency && {
      ...idempotency,
      key: createHash('sha256')
        .update(`${owner ?? ''}\n${idempotency.key}`)
        .digest('base64url'),
    }
  );
}

/** The work that a repeated request made the first time. The script that accepts work looks again, to settle a race. */
export async function acceptedEarlier(store: Store, submitter: Submitter): Promise<string | undefined> {
  const idempotency = storedIdempotency(submitter);
  if (!idempotency) return undefined;
  const [id, fingerprint] = await store.redis.hmget(keys.idempotency(idempotency.key), 'id', 'fingerprint');
  return id ? acceptedId([fingerprint === idempotency.fingerprint ? 'accepted' : 'mismatch', id]) : undefined;
}

export function refuseIfLate([word]: Reply): void {
  if (word === 'too_late')
    throw new Refusal('unavailable', 'Redis answered too slowly, and nothing was stored. Try again.');
}

/** The id from a script that accepts work. */
export function acceptedId(reply: Reply): string {
  refuseIfLate(reply);
  if (reply[0] === 'accepted') return String(reply[1]);
  throw new Refusal(
    'conflict',
    'This Idempotency-Key was used for a different request. Use a new key.',
    'Idempotency-Key',
  );
}
