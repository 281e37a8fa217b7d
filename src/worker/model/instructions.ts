import { stringifyJson } from '../../shared/domain/json.js';
import type { Message } from '../../shared/domain/messages.js';
import type { ModelRequest } from '../agent/model-port.js';

export const SCHEMA_PREAMBLE =
  'Give your final answer as JSON alone, with no other text and no code fence. It must match this JSON Schema:\n';

/** The schema travels as text: providers variously refuse `response_format`, ignore it, or stop calling tools under it. */
export function instructionsOf({ instructions, outputSchema }: ModelRequest): string | null {
  if (!outputSchema) return instructions;
  return `${instructions ? `${instructions}\n\n` : ''}${SCHEMA_PREAMBLE}${stringifyJson(outputSchema)}`;
}

/** The messages, with the instructions as the first. */
export function promptOf(request: ModelRequest): Message[] {
  const content = instructionsOf(request);
  return content ? [{ role: 'system', content }, ...request.messages] : [...request.messages];
}
