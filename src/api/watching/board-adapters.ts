import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import type { JobCounts, JobStatus, QueueAdapterOptions } from '@bull-board/api/typings/app';
import type { Job as Entry, Queue } from 'bullmq';
import { bullmq } from '../../shared/bullmq.js';
import type { QueueEntry } from '../../shared/queue/dispatcher.js';
import type { BatchRecord } from '../../shared/store/records.js';
import type { Backend } from '../../shared/work/backend.js';
import { readOpenBatches } from '../../shared/work/read-batches.js';
import { batchCard, readJobCards } from './board-cards.js';

abstract class StoreAdapter extends BullMQAdapter {
  constructor(
    protected readonly entries: Queue,
    protected readonly backend: Backend,
    page: 'jobs' | 'batches',
    description: string,
  ) {
    const externalJobUrl: QueueAdapterOptions['externalJobUrl'] = ({ data }) => ({
      displayText: 'Console',
      href: data.id ? `/#/${page}/${data.id}` : '/',
    });
    super(entries, { readOnlyMode: true, description, externalJobUrl });
  }

  /** Stipend has no flows, and a producer would be one more client to close. */
  override async getFlowProducer(): Promise<null> {
    return null;
  }
}

/** A queue entry only names its job, so what a person wants to know is read from the store when it is shown. */
export class JobsAdapter extends StoreAdapter {
  constructor(queue: Queue<QueueEntry>, backend: Backend) {
    super(queue, backend, 'jobs', 'Recent runs of jobs. Rows that are still to come are under batches.');
  }

  override async getJob(id: string): Promise<Entry | undefined> {
    const entry = await super.getJob(id);
    return entry && (await this.fill([entry]))[0];
  }

  override async getJobs(statuses: JobStatus[], start?: number, end?: number): Promise<Entry[]> {
    return this.fill(await super.getJobs(statuses, start, end));
  }

  private async fill(entries: Entry<QueueEntry>[]): Promise<Entry[]> {
    const cards = await readJobCards(this.backend, [...new Set(entries.map(({ data }) => data.id))]);
    return entries.map((entry) => Object.assign(entry, cards.get(entry.data.id) ?? { name: 'Deleted', data: {} }));
  }
}

/** Shows open batches as if they were a queue, since BullMQ holds only a window of each one's rows. */
export class BatchesAdapter extends StoreAdapter {
  constructor(queue: Queue<QueueEntry>, backend: Backend) {
    super(queue, backend, 'batches', 'Each open batch, with all of its rows.');
  }

  override getName(): string {
    return 'batches';
  }

  override getJobStatuses(): JobStatus[] {
    return ['active', 'paused'];
  }

  override async getJobCounts(): Promise<JobCounts> {
    const states = (await readOpenBatches(this.backend)).map(stateOf);
    const counts = this.getJobStatuses().map((status) => [status, states.filter((state) => state === status).length]);
    return Object.fromEntries(counts);
  }

  override async getJob(id: string): Promise<Entry | undefined> {
    const batch = (await readOpenBatches(this.backend)).find((open) => open.id === id);
    return batch && this.asEntry(batch);
  }

  override async getJobs(statuses: JobStatus[], start = 0, end = Number.POSITIVE_INFINITY): Promise<Entry[]> {
    const batches = await readOpenBatches(this.backend);
    return statuses
      .flatMap((status) => batches.filter((batch) => stateOf(batch) === status).slice(start, end + 1))
      .map((batch) => this.asEntry(batch));
  }

  private asEntry(batch: BatchRecord): Entry {
    const { name, data, progress } = batchCard(batch);
    const entry = new bullmq.Job(this.entries, name, data, { timestamp: batch.created_at }, batch.id);
    return Object.assign(entry, { progress, getState: async () => stateOf(batch) });
  }
}

function stateOf({ status }: BatchRecord): JobStatus {
  return status === 'paused' ? 'paused' : 'active';
}
