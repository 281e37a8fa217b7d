import type { JsonObject } from '../../shared/domain/messages.js';
import type { ModelReply, ModelRequest } from '../agent/model-port.js';

/** One wire format: Chat Completions or Responses. */
export interface Protocol {
  path: string;
  body(model: string, request: ModelRequest, stream: boolean): JsonObject;
  /** Puts the data of a stream's events together as the body of a plain reply. Null if the stream ended early. */
  collect(events: AsyncIterable<string>, onText: (text: string) => void): Promise<JsonObject | null>;
  /** Null when the body holds an error, or nothing that can be read as a reply. */
  read(body: JsonObject, request: ModelRequest): ModelReply | null;
}

export const SCHEMA_PREAMBLE =
  'Give your final answer as JSON alone, with no other text and no code fence. It must match this JSON Schema:\n';

/** The schema travels as text: providers variously refuse `response_format`, ignore it, or stop calling tools under it. */
export function instructionsOf({ instructions, outputSchema }: ModelRequest): string | null {
  if (!outputSchema) return instructions;
  return `${instructions ? `${instructions}\n\n` : ''}${SCHEMA_PREAMBLE}${JSON.stringify(outputSchema)}`;
}

/** The request's `params`, with those about tools made to agree with the tools on offer. */
export function paramsOf({ params, tools, toolsOff }: ModelRequest): JsonObject {
  if (tools.length > 0) return toolsOff ? { ...params, tool_choice: 'none' } : params;
  const { tool_choice, parallel_tool_calls, ...rest } = params;
  return rest;
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Lets a reader walk into a provider's JSON without trusting its shape. */
export function objectOr(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

export function objectsIn(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

export function stringOr(value: unknown): string {
  return typeof value === 'string' ? value : '';
}

/** Undefined for text that is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
