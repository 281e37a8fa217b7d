import type { JobFields } from '../domain/job-request.js';
import { LIMIT_KEYS, type Limits } from '../domain/limits.js';
import type { Config } from './config.js';
import { Mistake, suggest } from './mistake.js';
import { DEMO_TOOLS } from './resolve-tools.js';
import type { ConfigFile } from './schema.js';

const DEFAULT_TURNS = 50;
const CEILING_TURNS = 1000;
const DEMO_AGENT: JobFields = { model: 'demo:agent', tools: Object.keys(DEMO_TOOLS) };

type JobSettings = Pick<Config, 'agents' | 'defaults' | 'ceilings'>;

/** Agents, defaults and ceilings, checked against each other and against the tools. */
export function resolveAgents(file: ConfigFile, tools: Config['tools']): JobSettings {
  const ceilings = { turns: CEILING_TURNS, ...file.ceilings };
  const agents = new Map(Object.entries({ demo: DEMO_AGENT, ...file.agents }));

  function checkFields(fields: JobFields, path: string[]): void {
    if (fields.agent !== undefined) requireKnown('agent', fields.agent, agents, [...path, 'agent']);
    for (const tool of fields.tools ?? []) {
      if (typeof tool === 'string') requireKnown('tool', tool, tools, [...path, 'tools']);
    }
    requireUnder(ceilings, fields.limits ?? {}, (key) => [...path, 'limits', key]);
    requireUnder(ceilings, { turns: fields.max_turns }, () => [...path, 'max_turns']);
  }

  for (const [name, fields] of agents) {
    if (fields.agent !== undefined) {
      throw new Mistake(['agents', name, 'agent'], 'an agent cannot build on another; copy the fields that it needs.');
    }
    checkFields(fields, ['agents', name]);
  }
  checkFields(file.defaults, ['defaults']);
  for (const [name, tool] of tools) {
    if (!('agent' in tool)) continue;
    checkFields({ agent: tool.agent, limits: tool.limits }, ['tools', name]);
  }

  const hasLimits = file.defaults.limits !== undefined || file.defaults.max_turns !== undefined;
  const defaults = hasLimits
    ? file.defaults
    : { ...file.defaults, limits: { turns: Math.min(DEFAULT_TURNS, ceilings.turns) } };
  return { agents, defaults, ceilings };
}

function requireKnown(kind: string, name: string, known: ReadonlyMap<string, unknown>, path: string[]): void {
  if (!known.has(name)) throw new Mistake(path, `there is no ${kind} "${name}"; ${suggest(name, [...known.keys()])}`);
}

function requireUnder(ceilings: Limits, limits: Limits, pathOf: (key: string) => string[]): void {
  for (const key of LIMIT_KEYS) {
    if ((limits[key] ?? 0) > (ceilings[key] ?? Number.POSITIVE_INFINITY)) {
      throw new Mistake(
        pathOf(key),
        `${limits[key]} is above the ceiling of ${ceilings[key]}; lower it, or raise ceilings.${key}.`,
      );
    }
  }
}
