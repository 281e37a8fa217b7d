// A reply's reasoning is good only for the model that wrote it, so the reply says which that was.
import { type AssistantMessage, type Message, RESPONSE_ITEMS, textOf } from '../../shared/domain/messages.js';
import { objectsIn } from './untrusted-json.js';

const STAMP = 'stipend';

/** Kept as the last of a reply's items, and never sent. */
export interface Stamp {
  /** The protocol, the provider and the model. */
  author: string;
  /** When its call began, where Stipend steers the provider's cache. */
  at?: number;
  /** The place in the prompt of the last message that its call had cached. */
  cached?: number;
}

export function stampOf(message: Message): Stamp | undefined {
  const last = objectsIn(message[RESPONSE_ITEMS]).at(-1);
  return last?.type === STAMP ? (last as unknown as Stamp) : undefined;
}

/** A reply that any model could take goes without, unless the cache needs it. */
export function stamped(message: AssistantMessage, stamp: Stamp): AssistantMessage {
  const { role: _role, content, tool_calls, ...extras } = message;
  const hasCallExtras = tool_calls?.some((call) => Object.keys(call).length > 3);
  const isPlain = Object.keys(extras).length === 0 && !Array.isArray(content) && !hasCallExtras;
  if (isPlain && stamp.at === undefined) return message;
  return { ...message, [RESPONSE_ITEMS]: [...objectsIn(message[RESPONSE_ITEMS]), { type: STAMP, ...stamp }] };
}

/** Of other models' replies, only the text and the calls are left. */
export function transcriptFor(author: string, messages: readonly Message[]): Message[] {
  return messages.map((message) => {
    const stamp = stampOf(message);
    if (!stamp || message.role !== 'assistant') return message;
    if (stamp.author !== author) return plain(message);
    return { ...message, [RESPONSE_ITEMS]: objectsIn(message[RESPONSE_ITEMS]).slice(0, -1) };
  });
}

function plain(message: AssistantMessage): AssistantMessage {
  const tool_calls = message.tool_calls?.map(({ id, type, function: called }) => ({ id, type, function: called }));
  return { role: 'assistant', content: textOf(message), tool_calls };
}
