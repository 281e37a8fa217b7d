/** One hash tag, so that a script may touch any of our keys. */
export const PREFIX = '{stipend}:';
export const QUEUE_PREFIX = `${PREFIX}bull`;

/** The keys that are read or written outside the scripts. docs/architecture.md lists them all. */
export const keys = {
  /** A job's or a batch's id, `pool`, `tally`, `key:<name>`, `model:<label>`, `provider:<name>` or `tool:<name>`. */
  record: (id: string): string => PREFIX + id,
  /** A job's spec, less what it shares with its batch's. */
  spec: (id: string): string => `${PREFIX}${id}:spec`,
  about: (batchId: string): string => `${PREFIX}${batchId}:about`,
  log: (jobId: string): string => `${PREFIX}${jobId}:log`,
  index: (name: 'work' | 'batches', owner: string | undefined): string => PREFIX + (owner ? `${name}:${owner}` : name),
  idempotency: (hash: string): string => `${PREFIX}idempotency:${hash}`,
  due: `${PREFIX}due`,
  openBatches: `${PREFIX}open-batches`,
  models: `${PREFIX}models`,
  ended: `${PREFIX}ended`,
  idle: `${PREFIX}idle`,
  uploads: `${PREFIX}uploads`,
  cancelling: `${PREFIX}cancelling`,
  removing: `${PREFIX}removing`,
  outbox: `${PREFIX}outbox`,
  workers: `${PREFIX}workers`,
  format: `${PREFIX}format`,
};

export const channels = {
  /** An empty message when a job or batch has changed. */
  changes: (id: string): string => PREFIX + id,
  /** A piece of a streamed reply, as the JSON `[length of the job's log, text]`. */
  text: (jobId: string): string => `${PREFIX}${jobId}:text`,
  /** The token of a run, or the id of a batch, whose calls should be aborted. */
  abort: `${PREFIX}abort`,
};
