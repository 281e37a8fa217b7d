// Lints the Lua as Redis gets it, since its files share their locals. It reads dist, so build first.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { assembleProgram, scriptNames } from '../dist/shared/store/scripts.js';

const GLOBALS = ['redis', 'cjson', 'cmsgpack', 'KEYS', 'ARGV'];
const OPTIONS = ['--std=lua51', '--no-max-line-length', '--formatter=plain', '--codes', '--read-globals', ...GLOBALS];

const folder = mkdtempSync(join(tmpdir(), 'stipend-lua-'));
try {
  // Together, whatever is unused is unused by all. Alone, a script that lacks an include has an unknown global.
  lint({ all: scriptNames() }, []);
  lint(Object.fromEntries(scriptNames().map((name) => [name, [name]])), ['--only', '^1']);
} finally {
  rmSync(folder, { recursive: true });
}

function lint(programs, options) {
  for (const [name, scripts] of Object.entries(programs)) writeFileSync(join(folder, name), assembleProgram(scripts));
  const args = [...Object.keys(programs), ...OPTIONS, ...options];
  const { error, status, stdout, stderr } = spawnSync('luacheck', args, { cwd: folder, encoding: 'utf8' });
  if (error) throw new Error("Linting Lua needs luacheck, which is Debian's lua-check.", { cause: error });
  if (status !== 0) process.exitCode = 1;
  // The numbers are those of the assembled program, so each line is quoted.
  const quote = (warning, name, line) =>
    `${warning}\n    ${readFileSync(join(folder, name), 'utf8').split('\n')[line - 1].trim()}`;
  process.stderr.write(stdout.replace(/^([\w-]+):(\d+):.*/gm, quote) + stderr);
}
