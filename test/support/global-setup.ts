import { execFileSync } from 'node:child_process';
import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findRedisServer } from '../../src/cli/redis/find-server.js';

export default async function setup() {
  execFileSync(process.execPath, ['scripts/build.mjs'], { stdio: 'inherit' });
  // Where Redis has to be unpacked, that happens here, once, and not in every test file.
  await findRedisServer();
  // Every temporary folder of the run lands in this one.
  const folder = mkdtempSync(join(tmpdir(), 'stipend-test-'));
  // Under root, PostgreSQL runs as another user, who must be able to reach its own folders.
  chmodSync(folder, 0o711);
  process.env.TMPDIR = folder;
  return () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
}
