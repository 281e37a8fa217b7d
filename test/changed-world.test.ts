import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { whenOutOfRedis } from './support/crashes/scene.js';
import { query } from './support/database.js';
import { startPool, takesTurns } from './support/pool.js';

test("the work of a provider that has been removed does not go to OpenAI's address", async () => {
  const pool = await startPool({ workers: 0 });
  onTestFinished(pool.stop);
  const { body: job } = await pool.post('/v1/jobs', { prompt: 'Private.' });
  const { body: batch } = await pool.post('/v1/batches', { jobs: [{ prompt: 'Private.' }] });
  const config = { providers: { openai: { base_url: pool.standIn.url, api_key: 'sk-for-the-stand-in' } } };
  writeFileSync(join(pool.cwd, 'stipend.yaml'), stringify(config));
  await pool.add('worker');

  expect((await pool.get(`/v1/jobs/${job.id}?wait=30`)).body.error.code).toBe('provider_off');
  expect((await pool.get(`/v1/batches/${batch.id}?wait=30`)).body.detail).toContain('stand-in is switched off');
  expect(pool.standIn.callCount).toBe(0);
});

test('a job whose transcript the database has lost does not go on without it', async () => {
  const pool = await startPool({ standIn: { reply: takesTurns(3) } });
  onTestFinished(pool.stop);
  const { id } = (await pool.post('/v1/jobs?wait=30', { prompt: 'Hi', tools: ['demo_lookup'], max_turns: 1 })).body;
  await whenOutOfRedis(pool, { id });
  await query(pool.databaseUrl, 'delete from logs');

  const { body } = await pool.post(`/v1/jobs/${id}/continue?wait=30`, { prompt: 'Go on.' });
  expect(body.error.code).toBe('progress_lost');
  expect(pool.standIn.callCount).toBe(1);
});
