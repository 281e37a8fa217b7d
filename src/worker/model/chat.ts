import type { ProviderConfig } from '../../shared/config/config.js';
import { type AssistantMessage, type JsonObject, type Message, RESPONSE_ITEMS } from '../../shared/domain/messages.js';
import type { ModelReply, ModelRequest } from '../agent/model-port.js';
import { billingOf } from './billing.js';
import { collectChatStream } from './chat-stream.js';
import { instructionsOf, isObject, objectOr, objectsIn, type Protocol, paramsOf, stringOr } from './protocol.js';
import { type Draft, toReply } from './reply.js';

/** Reasoning and its signatures go back as they came. Other extra fields are only for show, and some are refused. */
const SENT_BACK = /reasoning|thinking|thought|signature|extra_content/;
const CUT = /length|max_(output_)?tokens/i;
const REFUSED = /content_filter|refusal|safety/i;
const FAILED = /error|abort|insufficient_system_resource|malformed_function_call/i;

export function chatProtocol({ base_url, output_cap_field }: ProviderConfig): Protocol {
  // Mistral streams its usage unasked, and refuses the field that asks for it.
  const stream_options = new URL(base_url).hostname.endsWith('.mistral.ai') ? undefined : { include_usage: true };
  return {
    path: '/chat/completions',
    body(model, request, stream) {
      const body: JsonObject = { ...paramsOf(request), model, messages: messagesOf(request) };
      if (request.tools.length > 0) body.tools = request.tools;
      if (request.maxOutputTokens !== null) body[output_cap_field] = request.maxOutputTokens;
      return stream ? { ...body, stream, stream_options } : body;
    },
    collect: collectChatStream,
    read,
  };
}

function messagesOf(request: ModelRequest): Message[] {
  const messages = request.messages.map(fitToSend);
  const instructions = instructionsOf(request);
  if (!instructions) return messages;
  const [first] = messages;
  // Many chat templates allow one system message only.
  if (first?.role === 'system' && typeof first.content === 'string') {
    messages[0] = { ...first, content: `${instructions}\n\n${first.content}` };
  } else messages.unshift({ role: 'system', content: instructions });
  return messages;
}

function fitToSend(message: Message): Message {
  if (message.role !== 'assistant') return message;
  // A reply that spent its cap on reasoning has no text, and strict providers refuse an empty message.
  if (!message.content && !message.tool_calls?.length) {
    return { ...message, content: '(no reply)', [RESPONSE_ITEMS]: undefined };
  }
  return RESPONSE_ITEMS in message ? { ...message, [RESPONSE_ITEMS]: undefined } : message;
}

function read(body: JsonObject, request: ModelRequest): ModelReply | null {
  const [choice] = objectsIn(body.choices);
  if (!choice || body.error || choice.error) return null;
  const finish = `${stringOr(choice.finish_reason)} ${stringOr(choice.native_finish_reason)}`;
  const cut = CUT.test(finish);
  const filtered = REFUSED.test(finish);
  if (FAILED.test(finish) || !(isObject(choice.message) || cut || filtered)) return null;

  const given = objectOr(choice.message);
  const refusal = stringOr(given.refusal);
  const message: AssistantMessage = {
    role: 'assistant',
    content: contentOf(given) || refusal || null,
    ...sentBack(given),
  };
  const draft = { message, calls: callsOf(given), cut, refused: filtered || refusal !== '' };
  return toReply(draft, billingOf(body), request.maxOutputTokens);
}

function contentOf({ content }: JsonObject): AssistantMessage['content'] {
  if (!Array.isArray(content)) return stringOr(content);
  const parts = objectsIn(content).filter((part): part is { type: string } => typeof part.type === 'string');
  return parts.length > 0 ? parts : null;
}

function callsOf(message: JsonObject): Draft['calls'] {
  const calls = objectsIn(message.tool_calls);
  if (calls.length === 0 && objectOr(message.function_call).name) calls.push({ function: message.function_call });
  return calls.map((call) => {
    const called = objectOr(call.function);
    return { id: call.id, name: called.name, arguments: called.arguments, extras: sentBack(call) };
  });
}

function sentBack(source: JsonObject): JsonObject | undefined {
  let kept: JsonObject | undefined;
  for (const key in source) {
    if (source[key] !== null && SENT_BACK.test(key)) kept = { ...kept, [key]: source[key] };
  }
  return kept;
}
