import { z } from 'zod';
import { withoutResponseItems } from '../../shared/domain/conversation.js';
import { type Message, messageSchema } from '../../shared/domain/messages.js';
import type { JobRecord } from '../../shared/store/records.js';
import { LOG_PAGE, readLog } from '../../shared/work/read-logs.js';
import { readSpecs } from '../../shared/work/specs.js';
import type { Stores } from '../../shared/work/stores.js';
import { found } from '../routes/find.js';

export const stepsSchema = z.object({
  opening: z.array(messageSchema).optional().describe('With the first page, and with one in which the job is retried.'),
  steps: z.array(z.looseObject({ type: z.string() })),
  has_more: z.boolean(),
});

/**
 * The messages route has no costs, and the events route has no prompts, cut replies or sub-agents. The log has them
 * all in order, and a page that follows a job reads each entry once.
 */
export async function readSteps(stores: Stores, job: JobRecord, from: number): Promise<z.infer<typeof stepsSchema>> {
  const page = await readLog(stores, job, from, LOG_PAGE);
  const needsOpening = from === 0 || page.some((entry) => entry.type === 'job.continued' && entry.afresh);
  return {
    opening: needsOpening ? await readOpening(stores, job) : undefined,
    steps: page.map((entry) =>
      entry.type === 'model.reply' ? { ...entry, message: withoutResponseItems(entry.message) } : { ...entry },
    ),
    has_more: page.length === LOG_PAGE,
  };
}

async function readOpening(stores: Stores, job: JobRecord): Promise<Message[]> {
  const { instructions, messages } = found((await readSpecs(stores, [job]))[0], 'job', job.id);
  return instructions ? [{ role: 'system', content: instructions }, ...messages] : messages;
}
