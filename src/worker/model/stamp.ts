// A reply's reasoning is good only for the model that wrote it, so the reply says which that was.
import { hash } from 'node:crypto';
import { type AssistantMessage, type Message, RESPONSE_ITEMS, textOf } from '../../shared/domain/messages.js';
import { objectsIn } from './untrusted-json.js';

const STAMP = 'stipend';
/** Mistral's provider and models, such as Codestral and Pixtral. They take only ids of nine letters and digits. */
const MISTRAL = /[sx]tral/i;
const PLAIN_FIELDS = ['role', 'content', 'tool_calls'];
const PORTABLE_ID = /^[a-z\d]{9}$/i;

/** Kept as the last of a reply's items, and never sent. */
export interface Stamp {
  /** The protocol, the provider and the model. */
  author: string;
  /** When its call began, where Stipend steers the provider's cache. */
  at?: number;
  /** The place in the prompt of the last message that its call had cached. */
  cached?: number;
  /** Whether its call found what the job's last one had cached. Only the batch tier, which does not promise it, says. */
  hit?: boolean;
  /** The context was trimmed just before its call. */
  trimmed?: true;
  /** The cache key that the job's later calls keep. */
  key?: string;
}

export function stampOf(message: Message): Stamp | undefined {
  const last = objectsIn(message[RESPONSE_ITEMS]).at(-1);
  return last?.type === STAMP ? (last as unknown as Stamp) : undefined;
}

/** A reply that any model could take goes without, unless the cache needs it. */
export function stamped(message: AssistantMessage, stamp: Stamp): AssistantMessage {
  const { content, tool_calls } = message;
  const hasExtras = Object.keys(message).some((field) => !PLAIN_FIELDS.includes(field));
  const hasCallExtras = tool_calls?.some((call) => Object.keys(call).length > 3);
  const isPlain = !hasExtras && !Array.isArray(content) && !hasCallExtras;
  if (isPlain && stamp.at === undefined) return message;
  return { ...message, [RESPONSE_ITEMS]: [...objectsIn(message[RESPONSE_ITEMS]), { type: STAMP, ...stamp }] };
}

/** Of other models' replies, only the text and the calls are left, under ids that any provider takes. */
export function transcriptFor(author: string, messages: readonly Message[]): Message[] {
  // A reply without a stamp may be another model's too.
  const renamesAll = MISTRAL.test(author);
  let renames = renamesAll;
  return messages.map((message) => {
    // Results follow the reply that asked for them.
    if (message.role === 'tool' && renames) return { ...message, tool_call_id: portable(message.tool_call_id) };
    if (message.role !== 'assistant') return message;
    const stamp = stampOf(message);
    const isForeign = stamp !== undefined && stamp.author !== author;
    renames = renamesAll || isForeign;
    const reply = isForeign ? plain(message) : stamp ? unstamped(message) : message;
    if (!renames || !reply.tool_calls) return reply;
    return { ...reply, tool_calls: reply.tool_calls.map((call) => ({ ...call, id: portable(call.id) })) };
  });
}

function portable(id: string): string {
  return PORTABLE_ID.test(id) ? id : hash('sha256', id).slice(0, 9);
}

function unstamped(message: AssistantMessage): AssistantMessage {
  return { ...message, [RESPONSE_ITEMS]: objectsIn(message[RESPONSE_ITEMS]).slice(0, -1) };
}

function plain(message: AssistantMessage): AssistantMessage {
  const tool_calls = message.tool_calls?.map(({ id, type, function: called }) => ({ id, type, function: called }));
  return { role: 'assistant', content: textOf(message), tool_calls };
}
