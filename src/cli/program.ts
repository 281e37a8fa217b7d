import { readFileSync, statSync } from 'node:fs';
import module from 'node:module';
import { parseEnv } from 'node:util';
import { Command } from 'commander';
import { StartupError } from '../shared/config/startup-error.js';
import { addClientCommands } from './client/program.js';
import type { Role } from './serve.js';

// From Node 22 on, this keeps the compiled dependencies from one start to the next.
(module as { enableCompileCache?: () => void }).enableCompileCache?.();

const ROLES: Record<Role, string> = {
  up: 'run the API and a worker, on stores of its own unless REDIS_URL and DATABASE_URL are set',
  api: 'run only the API, against REDIS_URL and DATABASE_URL',
  worker: 'run only a worker, against REDIS_URL and DATABASE_URL',
};

const { version, description } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
const program = new Command('stipend').description(description).version(version).hook('preAction', readDotEnv);

for (const [role, summary] of Object.entries(ROLES)) {
  program
    .command(role)
    .helpGroup('Server commands:')
    .description(summary)
    .addHelpText('after', '\nSettings come from the environment, .env and stipend.yaml; see docs/configuration.md.')
    .action(async () => {
      // Imported here, so that the other commands do not load the server.
      const { serve } = await import('./serve.js');
      await serve(role as Role);
      // A module tool may have left a timer or a socket open.
      process.exit(0);
    });
}

addClientCommands(program);
program.addHelpText('after', '\nNew here? Run "stipend init", which prints the next two commands.');
program.commandsGroup('Client commands:').helpCommand(true);

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof StartupError)) throw error;
  console.error(error.message);
  process.exit(1);
}

function readDotEnv(): void {
  // A Python environment is often a folder of this name.
  const entry = statSync('.env', { throwIfNoEntry: false });
  if (!entry || entry.isDirectory()) return;
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync('.env'));
    for (const [name, value] of Object.entries(parseEnv(text))) process.env[name] ??= value;
  } catch (error) {
    throw new StartupError(`.env must be a readable UTF-8 file (${(error as Error).message}).`);
  }
}
