import { hasEnded } from '../domain/status.js';
import type { Arrival, BatchRecord, JobRecord } from '../store/records.js';
import { OutdatedReading } from '../store/script-runner.js';
import type { Reading } from '../store/steering.js';
import type { Backend } from './backend.js';
import { isCustomer } from './customers.js';
import { placeOfRow, readRowsAsJobs, unstartedRecord } from './rows.js';
import { packSpec, readSharedSpec } from './specs.js';
import type { Stores } from './stores.js';

/** Reads the archive and sends a script, again if what was read has gone out of date meanwhile. See lib/arrivals.lua. */
export async function whileCurrent<Result>(
  { store }: Stores,
  attempt: (since: number) => Promise<Result>,
): Promise<Result> {
  for (;;) {
    try {
      return await attempt(await store.feed.lastDeparture());
    } catch (error) {
      if (!(error instanceof OutdatedReading)) throw error;
    }
  }
}

/** Sends a script that changes these jobs, batches or customers, together with those of them that are not in Redis. */
export function withWork<Result>(
  backend: Backend,
  ids: readonly string[],
  send: (reading: Reading) => Promise<Result>,
): Promise<Result> {
  return whileCurrent(backend, async (since) => send({ since, archived: await readArrivals(backend, ids) }));
}

/** Each comes with its customer, its batch and its open relatives, in the order in which they can enter. */
export async function readArrivals(backend: Backend, ids: readonly string[]): Promise<Arrival[]> {
  const away = await notInRedis(backend, ids);
  const jobs = await readFamilies(
    backend,
    away.filter((id) => id.startsWith('job_')),
  );
  const found = new Set(jobs.map(({ record }) => record.id));
  const unstarted = away.flatMap((id) => (found.has(id) ? [] : (placeOfRow(id) ?? [])));

  const batchIds = [
    ...away.filter((id) => id.startsWith('batch_')),
    ...[...unstarted, ...jobs.map(({ record }) => record)].flatMap((job) => job.batch ?? []),
  ];
  const { batches, arriving } = await readBatches(backend, [...new Set(batchIds)]);
  const rows: Arrival[] = [];
  for (const batch of batches.filter((batch) => batch.unstarted)) {
    rows.push(
      ...(await newRows(
        backend,
        batch,
        unstarted.flatMap((place) => (place.batch === batch.id ? place.row : [])),
      )),
    );
  }
  const payers = [...jobs, ...arriving].flatMap(({ record }) => ('payer' in record && record.payer) || []);
  const customers = await notInRedis(backend, [...new Set([...away.filter(isCustomer), ...payers])]);
  return [
    ...(await backend.archive.customers.records(customers)).map((record) => ({ record })),
    ...arriving,
    ...jobs.filter(({ record }) => !record.batch || batches.some(({ id }) => id === record.batch)),
    ...rows,
  ];
}

/** Makes jobs of rows. */
export async function newRows(backend: Backend, batch: BatchRecord, numbers: readonly number[]): Promise<Arrival[]> {
  if (numbers.length === 0) return [];
  const [jobs, shared] = await Promise.all([
    readRowsAsJobs(backend, batch.id, numbers),
    readSharedSpec(backend, batch.id),
  ]);
  const arrivals: Arrival[] = [];
  for (const number of numbers) {
    const job = jobs.get(number);
    if (!job) continue;
    const record = Object.assign(unstartedRecord(batch, number), backend.resolver.termsOf(job));
    record.may_reuse = Boolean(job.spec.reuse);
    arrivals.push({ record, spec: packSpec(job.spec, shared), is_new: true });
  }
  return arrivals;
}

async function notInRedis({ store }: Stores, ids: readonly string[]): Promise<string[]> {
  const live = await store.read.records(ids);
  return ids.filter((_, i) => !live[i]);
}

async function readFamilies(stores: Stores, ids: string[]): Promise<(Arrival & { record: JobRecord })[]> {
  const { jobs } = stores.archive;
  const named = await jobs.records(ids);
  // Ended work needs no spec to be removed, and brings a new one when it is reopened.
  const ended = named.filter((job) => hasEnded(job.status) && !job.parent).map((record) => ({ record }));
  const roots = [...new Set(named.filter((job) => !hasEnded(job.status)).map((job) => job.root ?? job.id))];
  const open = await jobs.read([...roots, ...(await jobs.openSubAgents(roots))]);
  open.sort((a, b) => (a.record.depth ?? 0) - (b.record.depth ?? 0));
  return [...ended, ...open.map(({ record, spec }) => ({ record, spec }))];
}

async function readBatches(
  { store, archive }: Stores,
  ids: string[],
): Promise<{ batches: BatchRecord[]; arriving: Arrival[] }> {
  const live = await store.read.records<BatchRecord>(ids);
  const archived = await archive.batches.records(ids.filter((_, i) => !live[i]));
  const arriving: Arrival[] = [];
  for (const record of archived) {
    arriving.push({
      record,
      spec: await archive.batches.text(record.id, 'spec'),
      about: await archive.batches.text(record.id, 'about'),
    });
  }
  return { batches: [...live.flatMap((batch) => batch ?? []), ...archived], arriving };
}
