import { DAY_MS } from '../domain/days.js';
import { type Changes, writeChanges } from './changes.js';
import { summed } from './history.js';
import { type Database, inStatements, type SpendSums, type Tables } from './tables.js';

/** The position of an archive that has never been written, and of one that has only data of format 1. */
export const UNUSED = '0-0';
const UPGRADED = '0-1';
const NOTE = { kind: 'upgrade', id: 'format-1' };

/** A part of what format 1 stored. A batch comes after its rows, in both `batches` and `plans`. */
export interface Portion extends Partial<Changes> {
  plans?: Pick<Tables['batches'], 'id' | 'plan' | 'origin'>[];
  rows?: Tables['batch_rows'][];
  objects?: Tables['objects'][];
  fileParts?: Tables['file_parts'][];
}

/** Writes the data of format 1 together with a note of how far the move has come, so that nothing is written twice. */
export class UpgradeWriter {
  constructor(private readonly db: Database) {}

  /** Undefined if the archive holds other work. An unused one starts with `first`. */
  progress(first: string): Promise<string | undefined> {
    return this.db.transaction().execute(async (tx) => {
      const begun = await tx
        .updateTable('archive')
        .set({ position: UPGRADED })
        .where('position', '=', UNUSED)
        .execute();
      // Workers remove the note, and none runs before the move is over.
      const note = { ...NOTE, owner: null, expires_at: Date.now() + DAY_MS, data: first };
      if (begun[0]?.numUpdatedRows) await tx.insertInto('objects').values(note).execute();
      const found = await tx
        .selectFrom(['objects', 'archive'])
        .select('data')
        .where((eb) => eb.and({ kind: NOTE.kind, 'objects.id': NOTE.id, position: UPGRADED }))
        .executeTakeFirst();
      return found?.data;
    });
  }

  /** False if another process has moved on from `from`. */
  write(portion: Portion, from: string, to: string): Promise<boolean> {
    const { plans = [], rows = [], objects = [], fileParts = [], ...changes } = portion;
    return this.db.transaction().execute(async (tx) => {
      const moved = await tx
        .updateTable('objects')
        .set({ data: to })
        .where((eb) => eb.and({ ...NOTE, data: from }))
        .executeTakeFirst();
      if (moved.numUpdatedRows === 0n) return false;
      for (const plan of plans)
        await tx
          .insertInto('batches')
          .values({ ...plan, status: 'uploading' })
          .execute();
      for (const some of inStatements(rows)) await tx.insertInto('batch_rows').values(some).execute();
      for (const some of inStatements(fileParts)) await tx.insertInto('file_parts').values(some).execute();
      for (const some of inStatements(objects))
        await tx
          .insertInto('objects')
          .values(some)
          .onConflict((conflict) => conflict.doNothing())
          .execute();
      await writeChanges(tx, changes);
      return true;
    });
  }

  /** What the history has from a day on, for one key or for all. */
  spendSince(day: number, owner: string | undefined): Promise<SpendSums> {
    const sums = summed(this.db).where('day', '>=', day);
    return (owner ? sums.where('owner', '=', owner) : sums).executeTakeFirstOrThrow();
  }
}
