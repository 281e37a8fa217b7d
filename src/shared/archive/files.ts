import type { Database } from './tables.js';

/** The bytes of uploaded files, in parts. Each part expires by itself, so an upload that broke off needs no other care. */
export class ArchivedFiles {
  constructor(private readonly db: Database) {}

  async addPart(fileId: string, number: number, bytes: Uint8Array, expiresAt: number): Promise<void> {
    await this.db.insertInto('file_parts').values({ file_id: fileId, number, bytes, expires_at: expiresAt }).execute();
  }

  async readPart(fileId: string, number: number): Promise<Buffer | undefined> {
    const query = this.db.selectFrom('file_parts').select('bytes').where('file_id', '=', fileId);
    const found = await query.where('number', '=', number).executeTakeFirst();
    return found && Buffer.from(found.bytes);
  }

  async remove(fileId: string): Promise<void> {
    const query = this.db.selectFrom('file_parts').select('number').where('file_id', '=', fileId);
    for (const { number } of await query.execute()) {
      await this.db.deleteFrom('file_parts').where('file_id', '=', fileId).where('number', '=', number).execute();
    }
  }

  async removeExpired(): Promise<void> {
    const query = this.db.selectFrom('file_parts').select('file_id').distinct().where('expires_at', '<=', Date.now());
    for (const { file_id } of await query.execute()) await this.remove(file_id);
  }
}
