import { Conversation } from '../../shared/domain/conversation.js';
import type { JobSpec } from '../../shared/domain/job-request.js';
import { readLog } from '../../shared/store/logs.js';
import { unpackSpec } from '../../shared/store/specs.js';
import type { Store } from '../../shared/store/store.js';
import type { QueueEntry } from '../../shared/submit/dispatcher.js';
import { RedisJournal } from './journal.js';
import { persistently } from './persistently.js';

interface Facts {
  batch?: string;
  depth: number;
  ranMs: number;
  takeovers: number;
  toolTries: number;
  logLength: number;
}

export interface Claim extends Facts {
  jobId: string;
  token: string;
  spec: JobSpec;
  conversation: Conversation;
  journal: RedisJournal;
}

/** Undefined when the entry is stale. */
export async function claimJob(
  store: Store,
  { id, wake }: QueueEntry,
  attempt: number,
  token: string,
): Promise<Claim | undefined> {
  const reply = await persistently(() => store.run('claim', { job: id, wake, attempt, token }));
  if (reply[0] !== 'claimed') return undefined;
  const [, factsJson, ownSpec, sharedSpec] = reply as [string, string, string, string];
  const facts: Facts = JSON.parse(factsJson);
  const spec = unpackSpec(ownSpec, JSON.parse(sharedSpec));
  // A new job's log has only its `job.started`.
  const log = facts.logLength > 1 ? await persistently(() => readLog(store, id, facts.logLength)) : [];
  const conversation = new Conversation(spec.messages, log);
  return { ...facts, jobId: id, token, spec, conversation, journal: new RedisJournal(store, id, token, conversation) };
}
