import { expect, onTestFinished, test } from 'vitest';
import { startPool } from './support/pool.js';

test("a first call's margin narrows to what a like call was billed in all", async () => {
  const pool = await startPool({
    standIn: { reply: ({ prompt }) => ({ inputTokens: 600, noUsage: prompt === 'lost' }) },
  });
  onTestFinished(pool.stop);
  const spent = async (prompt: string, more = {}) =>
    (await pool.post('/v1/jobs?wait=30', { prompt, max_output_tokens: 100, ...more })).body.spent.tokens;
  const other = { instructions: 'Be brief.' };
  const [before, otherBefore] = [await spent('lost'), await spent('lost', other)];
  await spent('seen');
  expect([await spent('lost'), await spent('lost', other)]).toEqual([before - 2048 + 600, otherBefore]);
});
