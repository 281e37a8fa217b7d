import { randomUUID } from 'node:crypto';

const ID = /^(job|batch)_([0-9a-z]{21})(?:_(\d{6,7}))?$/;

let lastMs = 0;
let sameMs = 0;

/** Ids sort by age, within one process even inside a millisecond. */
export function newId(kind: 'job' | 'batch'): string {
  const now = Date.now();
  sameMs = now === lastMs ? sameMs + 1 : 0;
  lastMs = now;
  const order = now.toString(36).padStart(9, '0') + (sameMs % 1296).toString(36).padStart(2, '0');
  return `${kind}_${order}${randomToken(10)}`;
}

/** Up to 12 random hexadecimal digits. */
export function randomToken(length = 12): string {
  return randomUUID().slice(-length);
}

/** `number` starts at 1. archive/rows.ts writes the same in SQL. */
export function rowId(batchId: string, number: number): string {
  return `job_${batchId.slice('batch_'.length)}_${String(number).padStart(6, '0')}`;
}

export function parseId(id: string): { kind: string; stem: string; row: number | undefined } | undefined {
  const [, kind, stem, row] = ID.exec(id) ?? [];
  return kind && stem ? { kind, stem, row: row ? Number(row) : undefined } : undefined;
}
