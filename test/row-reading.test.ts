import { expect, test } from 'vitest';
import { DATABASES, query } from './support/database.js';
import { rows } from './support/jobs.js';
import { startPool } from './support/pool.js';
import { until } from './support/until.js';

// A new batch has no statistics, and PostgreSQL's plans for it are at their worst.
test.runIf(DATABASES.includes('postgres'))(
  'PostgreSQL reads only the rows near those that start, however large their batch',
  async ({ onTestFinished }) => {
    const pool = await startPool({ database: 'postgres' });
    onTestFinished(pool.stop);
    const { body } = await pool.post('/v1/batches?wait=60', { jobs: rows(20_000), first: 100 });
    expect(body.counts.completed).toBe(100);

    // A connection reports what it has read when it ends.
    await pool.api.stop('SIGKILL');
    const connections = "select pid from pg_stat_activity where application_name = 'stipend'";
    await until(async () => (await query(pool.databaseUrl, connections)).length === 0);
    const [{ read }] = await query(
      pool.databaseUrl,
      "select seq_tup_read + idx_tup_fetch as read from pg_stat_user_tables where relname = 'batch_rows'",
    );
    expect(Number(read)).toBeGreaterThanOrEqual(100);
    expect(Number(read)).toBeLessThan(5000);
  },
);
