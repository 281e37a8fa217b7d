// PostgreSQL has no statistics of a new batch, and its plans for one are at their worst.
import { describe, expect, test } from 'vitest';
import { DATABASES, query } from './support/database.js';
import { rows } from './support/jobs.js';
import { startPool } from './support/pool.js';
import { until } from './support/until.js';

/** Stops the pool's process, since a connection reports what it has read when it ends. */
async function countAfterStop(pool, statistic: string): Promise<number> {
  await pool.api.stop('SIGKILL');
  const connections = "select pid from pg_stat_activity where application_name = 'stipend'";
  await until(async () => (await query(pool.databaseUrl, connections)).length === 0);
  return Number(Object.values((await query(pool.databaseUrl, statistic))[0])[0]);
}

const rowsRead = (pool, table: string) =>
  countAfterStop(pool, `select seq_tup_read + idx_tup_fetch from pg_stat_user_tables where relname = '${table}'`);

describe.runIf(DATABASES.includes('postgres'))('PostgreSQL', { timeout: 120_000 }, () => {
  test('reads only the rows near those that start, however large their batch', async ({ onTestFinished }) => {
    const pool = await startPool({ database: 'postgres' });
    onTestFinished(pool.stop);
    const { body } = await pool.post('/v1/batches?wait=60', { jobs: rows(20_000), first: 100 });
    expect(body.counts.completed).toBe(100);
    const read = await rowsRead(pool, 'batch_rows');
    expect(read).toBeGreaterThanOrEqual(100);
    expect(read).toBeLessThan(5000);
  });

  test("does not read a batch's jobs again for each row, once it has statistics of others", async (context) => {
    const pool = await startPool({ database: 'postgres' });
    context.onTestFinished(pool.stop);
    async function runAndDownload() {
      const { body } = await pool.post('/v1/batches?wait=60', { jobs: rows(1000) });
      expect(body.counts.completed).toBe(1000);
      expect((await pool.get(`/v1/batches/${body.id}/results`)).body.trim().split('\n')).toHaveLength(1000);
    }
    await runAndDownload();
    await query(pool.databaseUrl, 'analyze');
    await runAndDownload();
    expect(await rowsRead(pool, 'jobs')).toBeLessThan(100_000);
  });

  test("does not read a batch's index again for each row, once it has statistics of single jobs", async (context) => {
    const pool = await startPool({ database: 'postgres' });
    context.onTestFinished(pool.stop);
    await query(pool.databaseUrl, 'alter table jobs set (autovacuum_enabled = off)');
    await Promise.all(rows(60).map(() => pool.post('/v1/jobs?wait=30', { prompt: 'Hello' })));
    // A list brings the database up to date.
    await pool.get('/v1/jobs');
    await query(pool.databaseUrl, 'analyze');
    const { body } = await pool.post('/v1/batches?wait=60', { jobs: rows(2000) });
    for (let i = 0; i < 3; i++)
      expect((await pool.get(`/v1/batches/${body.id}/results`)).body.trim().split('\n')).toHaveLength(2000);
    const blocks = "select idx_blks_hit + idx_blks_read from pg_statio_user_tables where relname = 'jobs'";
    expect(await countAfterStop(pool, blocks)).toBeLessThan(60_000);
  });
});
