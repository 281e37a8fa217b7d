import { parseJson } from '../../shared/domain/json.js';
import type { JsonObject } from '../../shared/domain/messages.js';
import { refuseCostlyJson } from '../../shared/domain/sizes.js';
import type { Tool } from './tool-port.js';

/** What was quoted can itself hold something quoted. */
const MAX_UNQUOTINGS = 3;

/**
 * Some models write a list, an object or a number as a string of JSON, however often they are told. Such a string is
 * unquoted where the schema wants another type, and the whole then fits.
 */
export function readArguments(tool: Tool, text: string): { args: JsonObject } | { problem: string } {
  let args: JsonObject;
  try {
    args = parseBounded(text) as JsonObject;
  } catch (error) {
    return { problem: (error as Error).message };
  }
  // The caller is shown the call as the model wrote it, and must be able to rely on the schema.
  const mayUnquote = tool.kind !== 'caller' && !tool.config.approval;
  for (let round = 0; ; round++) {
    const pointers = new Set<string>();
    const problem = tool.checkArguments(args, (pointer) => pointers.add(pointer));
    if (problem === null) return { args };
    if (!mayUnquote || round === MAX_UNQUOTINGS) return { problem };
    if ([...pointers].filter((pointer) => unquoteAt(args, pointer)).length === 0) return { problem };
  }
}

function unquoteAt(args: JsonObject, pointer: string): boolean {
  const keys = pointer
    .split('/')
    .slice(1)
    .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
  const key = keys.pop();
  const parent = keys.reduce((part, name) => part[name] as JsonObject, args);
  if (key === undefined || typeof parent[key] !== 'string') return false;
  try {
    parent[key] = parseBounded(parent[key]);
    return true;
  } catch {
    return false;
  }
}

function parseBounded(text: string): unknown {
  refuseCostlyJson(text);
  return parseJson(text);
}
