import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { McpServer, ToolConfig } from './config.js';
import { Mistake } from './mistake.js';
import { type ConfigFile, configFileSchema, type ToolEntry } from './schema.js';

const EXAMPLE_TOOLS = fileURLToPath(new URL('../../../examples/tools/', import.meta.url));

export const DEMO_TOOLS = configFileSchema.parse({
  tools: {
    demo_lookup: { module: resolve(EXAMPLE_TOOLS, 'lookup.mjs') },
    demo_calculate: { module: resolve(EXAMPLE_TOOLS, 'calculate.mjs') },
  },
}).tools;

/** Each kind, with the keys that not every kind takes. */
const TOOL_KINDS = { http: ['headers', 'parameters'], module: ['parameters'], mcp: ['only'], agent: ['limits'] };
const MCP_KINDS = { command: ['args', 'env'], url: ['headers'] };

export function resolveTools(file: ConfigFile, folder: string): Map<string, ToolConfig> {
  const entries = Object.entries({ ...DEMO_TOOLS, ...file.tools });
  return new Map(entries.map(([name, entry]) => [name, resolveTool(entry, ['tools', name], folder)]));
}

function resolveTool(entry: ToolEntry, path: string[], folder: string): ToolConfig {
  requireOneKind(entry, TOOL_KINDS, path);
  const { http, module, mcp, agent, headers = {}, ...settings } = entry;
  if (http) return { ...settings, http, headers };
  if (module) return { ...settings, module: resolve(folder, module) };
  if (mcp) return { ...settings, mcp: resolveMcp(mcp, [...path, 'mcp'], folder) };
  return { ...settings, agent: agent as string };
}

function resolveMcp(entry: NonNullable<ToolEntry['mcp']>, path: string[], folder: string): McpServer {
  requireOneKind(entry, MCP_KINDS, path);
  const { command, args = [], env = {}, url, headers = {} } = entry;
  return command ? { command, args, env, cwd: folder } : { url: url as string, headers };
}

function requireOneKind(entry: object, kinds: Record<string, string[]>, path: string[]): void {
  const [kind, second] = Object.keys(kinds).filter((key) => key in entry);
  if (!kind || second) throw new Mistake(path, `needs exactly one of ${Object.keys(kinds).join(', ')}.`);
  const stray = Object.values(kinds)
    .flat()
    .find((key) => key in entry && !kinds[kind]?.includes(key));
  if (stray) throw new Mistake([...path, stray], `does not go with ${kind}; remove it.`);
}
