import { LRUCache } from 'lru-cache';
import { Conversation } from '../../shared/domain/conversation.js';
import type { JobSpec } from '../../shared/domain/job-request.js';
import type { Step } from '../../shared/domain/log.js';
import { withEachModel } from '../../shared/domain/model-choice.js';
import { packResult } from '../../shared/domain/packed-result.js';
import type { QueueEntry } from '../../shared/queue/dispatcher.js';
import { readLog } from '../../shared/work/read/read-logs.js';
import { readSharedSpec, unpackSpec } from '../../shared/work/specs.js';
import type { Stores } from '../../shared/work/stores.js';
import { RedisJournal } from './journal.js';
import { persistently } from './persistently.js';

const MAX_KEPT_SPECS = 16;
const REFUSED_EARLIER: Step = {
  type: 'model.failed',
  message: 'The call was refused before the work was continued, so it is made again.',
};

export interface Claim {
  jobId: string;
  token: string;
  batch: string | undefined;
  customer: string | undefined;
  /** The job at the top, for a sub-agent. */
  root: string | undefined;
  depth: number;
  ranMs: number;
  killsWorkers: boolean;
  toolTries: number;
  isLogWhole: boolean;
  /** On this process's own clock. */
  claimedAt: number;
  /** The job as each of its models would run it. */
  specs: [JobSpec, ...JobSpec[]];
  conversation: Conversation;
  journal: RedisJournal;
}

export function specAtWork({ specs, conversation }: Claim): JobSpec {
  return specs[conversation.invocation.choice] ?? specs[0];
}

export class Claims {
  /** What a batch's rows share never changes, and can be far larger than a row. */
  private readonly sharedSpecs = new LRUCache<string, Partial<JobSpec>>({ max: MAX_KEPT_SPECS });

  constructor(private readonly stores: Stores) {}

  /** Undefined when the entry is stale. */
  async claim({ id, generation }: QueueEntry, attempt: number, token: string): Promise<Claim | undefined> {
    const { store } = this.stores;
    const reply = await persistently(() => store.runs.claim({ job: id, generation, attempt, token }));
    if (reply[0] !== 'claimed') return undefined;
    const [, ownSpec, logLength, batch, depth, ranMs, killsWorkers, toolTries, customer, root, wasResumed] = reply;
    const isRow = batch !== '' && depth === 0;
    const spec = unpackSpec(ownSpec, isRow ? (this.sharedSpecs.get(batch) ?? (await this.readShared(batch))) : {});
    // A new job's log has only its `job.started`.
    const log = logLength > 1 ? await persistently(() => readLog(this.stores, { id, logged: logLength })) : [];
    const conversation = new Conversation(spec.messages, log, packResult);
    const journal = new RedisJournal(store, id, token, conversation);
    // Whoever continues work believes that its fault is mended.
    if (wasResumed && conversation.invocation.returned?.is_fault) journal.record(REFUSED_EARLIER);
    return {
      jobId: id,
      token,
      batch: batch || undefined,
      customer: customer || undefined,
      root: root || undefined,
      depth,
      ranMs,
      killsWorkers: killsWorkers === 1,
      toolTries,
      isLogWhole: logLength <= 1 || log.length === logLength,
      claimedAt: performance.now(),
      specs: withEachModel(spec),
      conversation,
      journal,
    };
  }

  private async readShared(batch: string): Promise<Partial<JobSpec>> {
    const shared = await persistently(() => readSharedSpec(this.stores, batch));
    this.sharedSpecs.set(batch, shared);
    return shared;
  }
}
