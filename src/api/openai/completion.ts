import type { ChatCompletion } from 'openai/resources/chat/completions';
import type { Job } from '../../shared/domain/job.js';
import { stringifyJson } from '../../shared/domain/json.js';
import type { ReplyEntry } from '../../shared/domain/log.js';
import { textOf } from '../../shared/domain/messages.js';
import { fallbackThatAnswered } from '../../shared/domain/model-choice.js';
import { showWholeJob, type WholeJob } from '../../shared/work/read-jobs.js';
import { readLastReply } from '../../shared/work/read-logs.js';
import type { Stores } from '../../shared/work/stores.js';
import { unixTime } from './protocol.js';

export interface Completion extends ChatCompletion {
  stipend: { job_id: string; stop_reason: Job['stop_reason']; cost_usd: number | null };
}

export function hasAnswer({ status }: Pick<Job, 'status'>): boolean {
  return status === 'completed' || status === 'stopped';
}

/** The whole loop of a job that has an answer, as one completion. */
export async function completionOf(stores: Stores, whole: WholeJob): Promise<Completion> {
  const job = await showWholeJob(stores, whole);
  const { input_tokens, cached_input_tokens, output_tokens, total_tokens, cost_usd } = job.usage;
  return {
    id: job.id.replace('job_', 'chatcmpl-'),
    object: 'chat.completion',
    created: unixTime(Date.parse(job.created_at)),
    // As the caller wrote it, unless a fallback answered.
    model: fallbackThatAnswered(job) ?? job.model,
    choices: [choiceOf(job, await readLastReply(stores, whole.record))],
    usage: {
      prompt_tokens: input_tokens,
      completion_tokens: output_tokens,
      total_tokens,
      prompt_tokens_details: { cached_tokens: cached_input_tokens },
    },
    stipend: { job_id: job.id, stop_reason: job.stop_reason, cost_usd },
  };
}

function choiceOf({ stop_reason, output }: Job, reply: ReplyEntry | undefined): ChatCompletion.Choice {
  const text = reply ? textOf(reply.message) : null;
  // Under an agent's output_schema, the output is the checked value, without any code fence around it.
  const content = output !== null && typeof output !== 'string' ? stringifyJson(output) : text;
  const choice = { index: 0, logprobs: null, message: { role: 'assistant', content, refusal: null } } as const;
  if (stop_reason === 'refusal') {
    const message = { ...choice.message, content: null, refusal: text };
    return { ...choice, message, finish_reason: text ? 'stop' : 'content_filter' };
  }
  if (stop_reason !== 'end_turn') return { ...choice, finish_reason: 'length' };

  const calls = reply?.message.tool_calls?.filter((call) => reply.asks?.[call.id] === 'result');
  if (!calls?.length) return { ...choice, finish_reason: 'stop' };
  return { ...choice, message: { ...choice.message, tool_calls: calls }, finish_reason: 'tool_calls' };
}
