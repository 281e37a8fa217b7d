import { type FeedEntry, type FeedItem, isBefore } from '../store/feed.js';
import type { BatchRecord, CustomerRecord, JobRecord, SpendLine, StandingRecord } from '../store/records.js';

const MAX_JOBS = 500;
const MAX_BYTES = 8_000_000;

/** What some entries of the feed come to: each record as it was last, by id, and what has to be added up or told. */
export class FeedDigest {
  readonly jobs = new Map<string, JobRecord>();
  readonly batches = new Map<string, BatchRecord>();
  readonly customers = new Map<string, CustomerRecord>();
  readonly accounts = new Map<string, StandingRecord>();
  readonly newBatches = new Set<string>();
  readonly spend: SpendLine[] = [];
  readonly entriesWithEvents: { position: string; items: FeedItem[] }[] = [];
  /** That of the last entry. */
  position = '';
  private bytes = 0;

  /** `archived` is the position that the archive has reached. */
  constructor(private readonly archived: string) {}

  /** Takes as many as one transaction should write. */
  fillFrom(entries: readonly FeedEntry[]): void {
    for (const entry of entries) {
      if (this.jobs.size >= MAX_JOBS || this.bytes >= MAX_BYTES) return;
      this.add(entry);
    }
  }

  add(entry: FeedEntry): void {
    const [position, items] = [entry.position, entry.items()];
    this.position = position;
    // A Redis that lost its last moments brings older entries again. Its records count, but nothing is added up twice.
    const isNews = isBefore(this.archived, position);
    if (isNews && items.some(({ kind }) => kind === 'event')) this.entriesWithEvents.push({ position, items });
    for (const item of items) {
      switch (item.kind) {
        case 'spend':
          if (isNews) this.spend.push(item);
          break;
        case 'job':
          this.bytes += bytesOf(item) - bytesOf(this.jobs.get(item.id));
          this.jobs.set(item.id, item);
          break;
        case 'batch':
          if (item.version === 1) this.newBatches.add(item.id);
          this.batches.set(item.id, item);
          break;
        case 'customer':
          this.customers.set(item.id, item);
          break;
        case 'key':
        case 'pool':
          this.accounts.set(item.id, item);
      }
    }
  }
}

function bytesOf(job: JobRecord | undefined): number {
  return (job?.log_bytes ?? 0) + (job?.spec_bytes ?? 0);
}
