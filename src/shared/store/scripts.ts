import { readdirSync, readFileSync } from 'node:fs';

const LUA_FOLDER = new URL('../../../src/shared/store/lua/', import.meta.url);

export type ScriptName =
  | 'back-off'
  | 'cancel'
  | 'cancel-rows'
  | 'claim'
  | 'commit-batch'
  | 'create-job'
  | 'delegate'
  | 'deliver'
  | 'dispatch'
  | 'finish'
  | 'halt'
  | 'hold'
  | 'park'
  | 'publish-text'
  | 'remove'
  | 'remove-rows'
  | 'reopen-jobs'
  | 'resume'
  | 'save'
  | 'set-period-budgets'
  | 'stage-rows';

/** Each script with the files of lib/ that its `--@include` lines name, as the body of a function that `serve` calls. */
export function assembleScripts(): Map<ScriptName, string> {
  const files = readdirSync(LUA_FOLDER).filter((file) => file.endsWith('.lua'));
  return new Map(files.map((file) => [file.slice(0, -'.lua'.length) as ScriptName, assemble(read(file))]));
}

function assemble(body: string): string {
  const libraries = new Map([['records', read('lib/records.lua')]]);
  const include = (source: string): void => {
    for (const name of /^--@include (.+)$/m.exec(source)?.[1]?.split(' ') ?? []) {
      if (libraries.has(name)) continue;
      const library = read(`lib/${name}.lua`);
      include(library);
      libraries.set(name, library);
    }
  };
  include(body);
  const shebang = body.startsWith('--@allow-oom') ? '#!lua flags=allow-oom' : '#!lua';
  return [shebang, ...libraries.values(), `return serve(function()\n${body}\nend)`].join('\n');
}

function read(path: string): string {
  return readFileSync(new URL(path, LUA_FOLDER), 'utf8');
}
