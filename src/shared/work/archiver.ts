import type { Changes, Statements } from '../archive/changes.js';
import { packLog } from '../archive/logs.js';
import { stringifyJson } from '../domain/json.js';
import { type ArchivedWork, archivedAs, isBefore } from '../store/feed.js';
import type { BatchRecord, JobRecord } from '../store/records.js';
import { FeedDigest } from './feed-digest.js';
import { hooksOf } from './hooks.js';
import { readFeedHead } from './pairing.js';
import { readOutput } from './read/read-logs.js';
import type { Stores } from './stores.js';

/** All that is kept of a portion while it is written, which is far less than was read. */
interface Portion {
  archiveId: string;
  from: string;
  to: string;
  /** Undefined if the archive has it already. */
  statements: Statements | undefined;
  work: ArchivedWork[];
}

/** Moves the feed of changes from Redis into the archive. Several processes may, and no change is applied twice. */
export class Archiver {
  /** Why the last portion could not be moved, if it could not. */
  fault: Error | undefined;
  private current: Promise<string | undefined> | undefined;

  constructor(private readonly stores: Stores) {}

  /** Returns once the archive has everything that had happened when this was called. */
  async catchUp(): Promise<void> {
    const target = await this.stores.store.feed.newestPosition();
    if (!target) return;
    // A portion that is under way may have found the feed empty before the target was on it.
    let reached = await this.current;
    while (!reached || isBefore(reached, target)) {
      reached = await this.advance();
      if (!reached) return;
    }
  }

  private advance(): Promise<string | undefined> {
    this.current ??= archivePortion(this.stores)
      .then(
        (position) => {
          this.fault = undefined;
          return position;
        },
        (error) => {
          this.fault = error;
          throw error;
        },
      )
      .finally(() => {
        this.current = undefined;
      });
    return this.current;
  }
}

/** Returns the position that the archive has reached, or nothing if the feed is empty. */
async function archivePortion(stores: Stores): Promise<string | undefined> {
  const portion = await preparePortion(stores);
  if (!portion) return undefined;
  const { archiveId, from, to, statements, work } = portion;
  if (statements && !(await stores.archive.changes.apply(statements, from, to))) return from;
  // Only now, so that a crash in between leaves the work in both stores and not in neither.
  await stores.store.feed.forget(archiveId, to, work);
  return to;
}

async function preparePortion(stores: Stores): Promise<Portion | undefined> {
  const head = await readFeedHead(stores);
  if (head.entries.length === 0) return undefined;
  const { id: archiveId, position: from } = head.archive;

  // A process that died between its two steps left entries that only remain to be dropped.
  const applied = head.entries.slice(0, head.entries.findIndex(({ position }) => position === from) + 1);
  const isApplied = applied.length > 0;
  const digest = new FeedDigest(from);
  if (isApplied) for (const entry of applied) digest.add(entry);
  else digest.fillFrom(head.entries);
  const { jobs, batches, customers } = digest;
  return {
    archiveId,
    from,
    to: digest.position,
    statements: isApplied ? undefined : stores.archive.changes.prepare(await changesOf(stores, digest)),
    work: [...jobs.values(), ...batches.values(), ...customers.values()].map(archivedAs),
  };
}

async function changesOf(stores: Stores, digest: FeedDigest): Promise<Changes> {
  const batches = [...digest.batches.values()];
  return {
    accounts: [...digest.accounts.values()],
    customers: [...digest.customers.values()],
    batches: await Promise.all(batches.map((batch) => withTexts(stores, batch, digest.newBatches.has(batch.id)))),
    ...(await withContents(stores, [...digest.jobs.values()])),
    spend: digest.spend,
    hooks: await hooksOf(stores, digest.entriesWithEvents),
  };
}

async function withTexts({ store }: Stores, record: BatchRecord, isNew: boolean): Promise<Changes['batches'][number]> {
  if (!isNew) return { record };
  const [spec, about] = await Promise.all([
    store.read.batchText(record.id, 'spec'),
    store.read.batchText(record.id, 'about'),
  ]);
  return { record, spec, about };
}

async function withContents(stores: Stores, records: JobRecord[]): Promise<Pick<Changes, 'jobs' | 'logs'>> {
  const contents = await stores.store.feed.contents(records.map(({ id }) => id));
  const changes: Pick<Changes, 'jobs' | 'logs'> = { jobs: [], logs: [] };
  for (const [i, { spec, logStart, entries }] of contents.entries()) {
    const record = records[i] as JobRecord;
    // What a job has added since its record went on the feed is for a later portion.
    const logged = entries.slice(0, Math.max(0, (record.logged ?? 0) - logStart));
    changes.logs.push(...packLog(record.id, logStart, logged));
    if (spec === undefined) changes.jobs.push({ record });
    else {
      const output = stringifyJson(await readOutput(stores, record, logged.at(-1)?.toString()));
      changes.jobs.push({ record, content: { spec, output } });
    }
  }
  return changes;
}
