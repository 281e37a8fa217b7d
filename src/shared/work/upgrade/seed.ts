import type { ModelRecord, Seed } from '../../store/records.js';
import type { Stores } from '../stores.js';
import type { Progress } from './move.js';
import { GO_ON } from './records.js';

const MODEL_TOTALS = /^(id|turns|input|output|cost|unconfirmed_usd|corrected_usd|overruns|excess|ended_\w+)$/;

/** Fills Redis as after a loss of its data, but since nothing was lost, open work goes on as it stood. */
export async function seedAfterMove(stores: Stores, { charged }: Progress): Promise<void> {
  const { store, archive } = stores;
  const seed = await archive.recovery.seed(async () => !(await store.read.record('feed')));
  if (!seed) return;
  const records: { record: object }[] = [];
  for (const item of seed.records) {
    const { record } = item;
    if (record.kind === 'batch')
      records.push({ ...item, record: (await archive.batches.records([record.id]))[0] ?? record });
    else if (record.kind === 'tally') records.push(item);
    else records.push({ record: { ...record, released_tickets: GO_ON } });
  }

  for (const id of await store.read.modelIds()) {
    const old = (await store.read.record<ModelRecord>(id)) ?? { id };
    const totals = Object.fromEntries(Object.entries(old).filter(([field]) => MODEL_TOTALS.test(field)));
    const unconfirmed_usd = (old.unconfirmed_usd ?? 0) + (charged[id.slice('model:'.length)] ?? 0) || undefined;
    records.push({ record: { ...totals, kind: 'model', unconfirmed_usd } });
  }
  await store.feed.seed({ ...seed, records: records as Seed['records'] });
}
