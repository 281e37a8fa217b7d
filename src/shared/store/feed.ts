import type { Redis } from 'ioredis';
import { keys } from './keys.js';
import { repliesOf, unpackRecord, unpackr } from './reader.js';
import type {
  BatchRecord,
  CustomerRecord,
  EventLine,
  FeedRecord,
  JobRecord,
  Seed,
  SpendLine,
  StandingRecord,
} from './records.js';
import type { ScriptRunner } from './script-runner.js';

/** Rises whenever what is stored changes in a way that older code would misread. */
export const FORMAT_VERSION = 2;

export type FeedItem = JobRecord | BatchRecord | CustomerRecord | StandingRecord | SpendLine | EventLine;

/** What one script changed. */
export interface FeedEntry {
  position: string;
  items(): FeedItem[];
}

/** What Redis has of a job besides its record. The first of `entries` is number `logStart` of its log. */
export interface JobContent {
  spec: string | undefined;
  logStart: number;
  entries: Buffer[];
}

/** How much of a record the archive has. */
export type ArchivedWork = [id: string, version: number, logLength: number];

export function archivedAs(record: JobRecord | BatchRecord | CustomerRecord): ArchivedWork {
  return [record.id, record.version ?? 0, ('logged' in record && record.logged) || 0];
}

/** A position starts with the time of its change, by Redis's clock. */
export function timeAt(position: string): number {
  return Number.parseInt(position, 10);
}

export function isBefore(position: string, other: string): boolean {
  const serial = (of: string): number => Number(of.split('-')[1]);
  return (timeAt(position) - timeAt(other) || serial(position) - serial(other)) < 0;
}

/** The changes that the archive has yet to hear of, in order. */
export class Feed {
  constructor(
    private readonly scripts: ScriptRunner,
    private readonly redis: Redis,
  ) {}

  /** The oldest entries, and then the feed's record, which so tells of any that had been dropped before them. */
  async oldest(count: number): Promise<{ record: FeedRecord | undefined; entries: FeedEntry[] }> {
    const [entries, record] = await Promise.all([
      this.redis.xrangeBuffer(keys.changes, '-', '+', 'COUNT', count),
      this.redis.getBuffer(keys.record('feed')),
    ]);
    return {
      record: unpackRecord('feed', record),
      entries: (entries as [Buffer, [Buffer, Buffer]][]).map(([position, [, items]]) => ({
        position: position.toString(),
        items: () => unpackr.unpackMultiple(items),
      })),
    };
  }

  async newestPosition(): Promise<string | undefined> {
    return (await this.redis.xrevrangeBuffer(keys.changes, '+', '-', 'COUNT', 1))[0]?.[0].toString();
  }

  /** How long the oldest change has waited. */
  async lagMs(): Promise<number> {
    const [[oldest], [seconds]] = await Promise.all([
      this.redis.xrangeBuffer(keys.changes, '-', '+', 'COUNT', 1),
      this.redis.time(),
    ]);
    return oldest ? Number(seconds) * 1000 - timeAt(oldest[0].toString()) : 0;
  }

  async lastDeparture(): Promise<number> {
    return unpackRecord<FeedRecord>('feed', await this.redis.getBuffer(keys.record('feed')))?.departures ?? 0;
  }

  /** A log is trimmed meanwhile only if another process has moved the archive on, which then refuses this reading. */
  async contents(ids: readonly string[]): Promise<JobContent[]> {
    if (ids.length === 0) return [];
    const commands = this.redis.pipeline().mgetBuffer(ids.flatMap((id) => [keys.record(id), keys.spec(id)]));
    for (const id of ids) commands.lrangeBuffer(keys.log(id), 0, -1);
    const [texts, ...logs] = (await repliesOf(commands)) as [(Buffer | null)[], ...Buffer[][]];
    return ids.map((id, i) => ({
      spec: texts[2 * i + 1]?.toString(),
      logStart: unpackRecord<JobRecord>(id, texts[2 * i])?.log_start ?? 0,
      entries: logs[i] ?? [],
    }));
  }

  async forget(archive: string, position: string, work: readonly ArchivedWork[]): Promise<void> {
    await this.scripts.run('forget', { archive, position, work: work.flat() });
  }

  /** Puts these jobs on the feed, so that their logs move to the archive. */
  async shedLogs(jobs: readonly string[]): Promise<void> {
    await this.scripts.run('report', { crowded: true, jobs });
  }

  async seed(seed: Seed): Promise<void> {
    await this.scripts.run('seed', { ...seed, format: FORMAT_VERSION });
  }
}
