import type { JsonObject } from '../domain/messages.js';

// Timing a check costs far more than most checks do. These estimates find the ones that are sure to be short.

const MAX_UNTIMED_STEPS = 100_000;
const CHARACTERS_PER_STEP = 16;

/** Keywords whose cost, or whose effect on what a $ref means, is not worked out here. */
const UNBOUNDED_KEYWORDS = /"(\$id|\$dynamicRef|\$recursiveRef|patternProperties)":/;
const QUADRATIC_KEYWORDS = /"(pattern|uniqueItems)":/;
const PLAIN_POINTER = /^#(\/[\w$.-]+)+$/;

/** The size of the largest value that is sure to be checked quickly. It is 0 where no size is. */
export function maxUntimedSize(schema: JsonObject, text: string): number {
  if (UNBOUNDED_KEYWORDS.test(text)) return 0;
  // At worst, each part of the schema meets each part of the value.
  const size = MAX_UNTIMED_STEPS / expandedSize(schema, schema, new Map());
  return QUADRATIC_KEYWORDS.test(text) ? Math.sqrt(size) : size;
}

/** Takes a value's size from `room`, and stops counting when there is none left. */
export function roomAfter(value: unknown, room: number): number {
  if (typeof value === 'string') return room - 1 - value.length / CHARACTERS_PER_STEP;
  let left = room - 1;
  if (typeof value !== 'object' || value === null) return left;
  for (const key in value) {
    if (left <= 0) break;
    left = roomAfter((value as JsonObject)[key], left - key.length / CHARACTERS_PER_STEP);
  }
  return left;
}

/** The number of parts that a schema would have with each $ref written out. */
function expandedSize(part: unknown, root: JsonObject, sizes: Map<object, number>): number {
  if (typeof part !== 'object' || part === null) return 1;
  const known = sizes.get(part);
  if (known !== undefined) return known;
  // Meeting it again before it is measured means that it contains itself.
  sizes.set(part, Infinity);
  const { $ref, pattern } = part as JsonObject;
  if (typeof pattern === 'string' && !isSimplePattern(pattern)) return Infinity;
  if (typeof $ref === 'string' && !PLAIN_POINTER.test($ref)) return Infinity;
  const children = Object.values(part);
  if (typeof $ref === 'string') children.push(pointedAt($ref, root));
  const size = children.reduce((sum: number, child) => sum + expandedSize(child, root, sizes), 1);
  sizes.set(part, size);
  return size;
}

function pointedAt(pointer: string, root: JsonObject): unknown {
  const keys = pointer.split('/').slice(1);
  return keys.reduce((part: unknown, key) => (part as JsonObject | undefined)?.[key], root);
}

/** Anchored, with no group, choice or Unicode class and one open repetition at most, it has little to backtrack over. */
function isSimplePattern(pattern: string): boolean {
  return pattern.startsWith('^') && !/[(|]|\\p/i.test(pattern) && (pattern.match(/[*+?]|\{\d+,/g) ?? []).length <= 1;
}
