import { z } from 'zod';
import { isJsonObject } from './json.js';

export type JsonObject = Record<string, unknown>;

/** Unlike `z.record`, it keeps the object as it came, a key named `__proto__` included. */
export const jsonObjectSchema = z.custom<JsonObject>(isJsonObject, 'must be a JSON object.').meta({ type: 'object' });

// These are loose because providers add fields, such as reasoning and signatures, that must go back as they came.
export const toolCallSchema = z.looseObject({
  id: z.string(),
  type: z.literal('function'),
  function: z.looseObject({ name: z.string(), arguments: z.string() }),
});
export type ToolCall = z.infer<typeof toolCallSchema>;

const contentSchema = z.union([z.string(), z.array(z.looseObject({ type: z.string() }))], {
  error: 'must be text or an array of content parts.',
});

const assistantMessageSchema = z.looseObject({
  role: z.literal('assistant'),
  content: contentSchema.nullish(),
  tool_calls: z.array(toolCallSchema).nullish(),
});
export type AssistantMessage = z.infer<typeof assistantMessageSchema>;

export const messageSchema = z.discriminatedUnion('role', [
  z.looseObject({ role: z.enum(['system', 'developer', 'user']), content: contentSchema }),
  assistantMessageSchema,
  z.looseObject({ role: z.literal('tool'), tool_call_id: z.string(), content: contentSchema }),
]);
export type Message = z.infer<typeof messageSchema>;

/** The key of an assistant message under which a protocol's own items or blocks are kept. Users never see it. */
export const RESPONSE_ITEMS = 'response_items';

export const toolNameSchema = z.string().regex(/^[\w-]{1,64}$/, 'must be 1 to 64 letters, digits, "_" or "-".');

export const functionToolSchema = z.strictObject({
  type: z.literal('function'),
  function: z.strictObject({
    name: toolNameSchema,
    description: z.string().optional(),
    parameters: jsonObjectSchema.optional(),
    strict: z.boolean().nullish(),
  }),
});
export type FunctionTool = z.infer<typeof functionToolSchema>;

/** For a param such as `stop: []` or `presence_penalty: 0`, which programs often send as a matter of course. */
export function changesNothing(param: unknown): boolean {
  return !param || (typeof param === 'object' && Object.keys(param).length === 0);
}

export function textOf(message: Message): string | null {
  const { content } = message;
  if (!Array.isArray(content)) return content || null;
  return (
    content.map((part) => (part.type === 'text' && typeof part.text === 'string' ? part.text : '')).join('') || null
  );
}
