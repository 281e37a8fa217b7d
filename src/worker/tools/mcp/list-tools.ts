import type { Client } from '@modelcontextprotocol/client';
import { z } from 'zod';
import { parseJson, revealNumbers } from '../../../shared/domain/json.js';
import { jsonObjectSchema } from '../../../shared/domain/messages.js';
import { ANY_ARGUMENTS } from '../definitions.js';

const MAX_PAGES = 100;

const optional = <Schema extends z.ZodType>(schema: Schema): z.ZodCatch<z.ZodOptional<Schema>> =>
  schema.optional().catch(undefined);

const toolSchema = z.object({
  name: z.string().min(1),
  title: optional(z.string()),
  description: optional(z.string()),
  inputSchema: jsonObjectSchema.catch(ANY_ARGUMENTS),
  annotations: optional(z.object({ readOnlyHint: optional(z.boolean()), idempotentHint: optional(z.boolean()) })),
  execution: optional(z.object({ taskSupport: z.string() })),
});
export type ListedTool = z.infer<typeof toolSchema>;

const pageSchema = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

/** Not the client's own `listTools`, which refuses the whole list if one tool strays from the protocol. */
export async function listTools(client: Client, timeout: number): Promise<ListedTool[]> {
  const tools: ListedTool[] = [];
  let cursor: string | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const page = await client.request({ method: 'tools/list', params: { cursor } }, pageSchema, { timeout });
    for (const listed of parseJson<unknown[]>(revealNumbers(JSON.stringify(page.tools)))) {
      const { data: tool } = toolSchema.safeParse(listed);
      if (tool) tools.push(tool);
    }
    if (!page.nextCursor || page.nextCursor === cursor) return tools;
    cursor = page.nextCursor;
  }
  throw new Error(`its list of tools has more than ${MAX_PAGES} pages.`);
}
