import { LineCounter, parseDocument } from 'yaml';
import { z } from 'zod';
import type { Environment } from './environment.js';
import { Mistake, suggest } from './mistake.js';
import { type ConfigFile, configFileSchema } from './schema.js';

const VARIABLE = /\$(\$?)\{([^{}]*)\}/g;
const YAML_WORDS: Record<string, string> = {
  string: 'text; put it in quotes',
  object: 'a map of keys and values',
  record: 'a map of names and values',
  array: 'a list, such as [a, b]',
  boolean: 'true or false',
};

type Path = PropertyKey[];

/** Parses and checks the file's text. `variables` holds those that it read. */
export function parseConfigFile(
  text: string,
  env: Environment,
): { file: ConfigFile; variables: Record<string, string> } {
  const variables: Record<string, string> = {};
  const filledPaths = new Set<string>();
  const filled = mapText(parseYaml(text), [], (value, path) =>
    value.replace(VARIABLE, (written: string, escaped: string, name: string) => {
      if (escaped) return written.slice(1);
      if (!/^\w+$/.test(name))
        throw new Mistake(path, `a variable is written \${NAME}, and plain text $\${like this}.`);
      const found = Object.hasOwn(env, name) ? env[name] : undefined;
      if (!found) throw new Mistake(path, `the variable ${name} is not set; set it in the environment or in .env.`);
      filledPaths.add(path.join('.'));
      variables[name] = found;
      return found;
    }),
  );

  // A variable is always text. It becomes a number or a boolean only where text is refused, so a key of digits stays a key.
  const refusedPaths = new Set(configFileSchema.safeParse(filled).error?.issues.map((issue) => issue.path.join('.')));
  const typed = mapText(filled, [], (value, path) =>
    filledPaths.has(path.join('.')) && refusedPaths.has(path.join('.')) ? asScalar(value) : value,
  );

  const result = configFileSchema.safeParse(typed, { error: plainMessage });
  if (result.success) return { file: result.data, variables };
  throw firstMistake(result.error.issues);
}

function parseYaml(text: string): unknown {
  const lineCounter = new LineCounter();
  // The library's pretty errors quote the line, which may hold a key.
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true, logLevel: 'error' });
  const [error] = document.errors;
  if (error) {
    const { line } = lineCounter.linePos(error.pos[0]);
    const hasBareVariable = /[^"']\$\{/.test(text.split('\n')[line - 1] ?? '');
    const fix = hasBareVariable ? 'inside { } or [ ], put quotes around a variable' : error.message.split(': "')[0];
    throw new Mistake([], `line ${line} is not valid YAML (${fix}).`);
  }
  try {
    const value = document.toJS() ?? {};
    JSON.stringify(value); // Throws on a cycle.
    return value;
  } catch {
    throw new Mistake(
      [],
      'an alias (*name) has no anchor, or refers to itself; put quotes around text that starts with "*".',
    );
  }
}

function mapText(value: unknown, path: Path, change: (text: string, path: Path) => unknown): unknown {
  if (typeof value === 'string') return change(value, path);
  if (Array.isArray(value)) return value.map((item, index) => mapText(item, [...path, index], change));
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapText(item, [...path, key], change)]));
}

function asScalar(text: string): unknown {
  if (text === 'true' || text === 'false') return text === 'true';
  return /^-?\d+(\.\d+)?$/.test(text) ? Number(text) : text;
}

function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'unrecognized_keys' && issue.inst instanceof z.ZodObject) {
    return `unknown key; ${suggest(String(issue.keys[0]), Object.keys(issue.inst.shape))}`;
  }
  if (issue.code === 'invalid_value') return `must be ${issue.values.join(' or ')}.`;
  if (issue.code === 'invalid_key') return `this name ${issue.issues[0]?.message}`;
  if (issue.code === 'invalid_type') {
    return issue.input === undefined
      ? 'is missing; add it.'
      : `must be ${YAML_WORDS[issue.expected] ?? issue.expected}.`;
  }
  return undefined;
}

function firstMistake(issues: z.core.$ZodIssue[]): Mistake {
  // A misspelt key also shows as a missing one, and the spelling is the thing to mend.
  const unknown = issues.find((issue) => issue.code === 'unrecognized_keys');
  if (unknown) return new Mistake([...unknown.path, String(unknown.keys[0])], unknown.message);
  const { path, message } = issues[0] as z.core.$ZodIssue;
  return new Mistake(path, message);
}
