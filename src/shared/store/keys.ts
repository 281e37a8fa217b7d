/** One hash tag, so that a script may touch any of our keys. */
export const PREFIX = '{stipend}:';

/** The keys that are read or written outside the scripts. docs/architecture.md lists the main ones. */
export const keys = {
  /** A job's or a batch's id, `pool`, `feed`, `tally`, or a kind and a name, as in `key:<name>` and `provider:<name>`. */
  record: (id: string): string => PREFIX + id,
  /** A job's spec, less what it shares with its batch's. */
  spec: (id: string): string => `${PREFIX}${id}:spec`,
  about: (batchId: string): string => `${PREFIX}${batchId}:about`,
  /** The entries that the archive does not have yet. */
  log: (jobId: string): string => `${PREFIX}${jobId}:log`,
  backlog: (batchId: string): string => `${PREFIX}${batchId}:backlog`,
  /** A batch's open rows that are in Redis. */
  openRows: (batchId: string): string => `${PREFIX}${batchId}:open`,
  /** The open requests with this fingerprint, each as its API and its job. */
  requests: (fingerprint: string): string => `${PREFIX}requests:${fingerprint}`,
  changes: `${PREFIX}changes`,
  spans: `${PREFIX}spans`,
  due: `${PREFIX}due`,
  openBatches: `${PREFIX}open-batches`,
  models: `${PREFIX}models`,
  cancelling: `${PREFIX}cancelling`,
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
  /** Nothing is sent here. An API listens for as long as it lives. */
  api: (id: string): string => `${PREFIX}api:${id}`,
};
