// Anthropic's Messages API: what it refuses, what it caches, and how it answers.
import type { IncomingHttpHeaders } from 'node:http';
import { digestOf, MINUTE_MS, type Piece } from './stand-in-cache.js';
import type { Body } from './stand-in-protocols.js';

const COUNT_FIELDS = 'model messages system tools tool_choice thinking output_config cache_control'.split(' ');
const FIELDS = [
  ...COUNT_FIELDS,
  ...'max_tokens stream stop_sequences temperature top_p top_k metadata service_tier'.split(' '),
];
const BLOCK_KEYS = {
  text: ['text', 'citations'],
  image: ['source'],
  document: ['source'],
  thinking: ['thinking', 'signature'],
  redacted_thinking: ['data'],
  tool_use: ['id', 'name', 'input', 'caller'],
  tool_result: ['tool_use_id', 'content', 'is_error'],
};
const MOST_OUTPUT = { 'claude-3-haiku': 4096, 'claude-haiku-4-5': 64_000 };
const bindsThinking = (body: Body) => body.model.endsWith('-5-5');
const isThinking = (block: Body) => block.type.endsWith('thinking');
const unmarked = ({ cache_control: _, ...block }: Body) => block;
const blocksIn = (body: Body): Body[] => body.messages.flatMap((message) => message.content);

/** Covers the model and, where the model binds its thinking, all that comes before the message at `index`. */
export function signatureOf(body: Body, index: number): string {
  const earlier = body.messages.slice(0, index).flatMap(({ content }) => content.filter((block) => !isThinking(block)));
  const history = [...(body.tools ?? []), ...(body.system ?? []), ...earlier].map(unmarked);
  return `${body.model}/${bindsThinking(body) ? digestOf(history) : ''}`;
}

export function messagesProblem(body: Body, headers: IncomingHttpHeaders, isCount: boolean): string | undefined {
  if (!headers['anthropic-version']) return 'anthropic-version: header is required';
  const extra = Object.keys(body).find((key) => !(isCount ? COUNT_FIELDS : FIELDS).includes(key));
  if (extra) return `${extra}: Extra inputs are not permitted`;
  if (!isCount && !Number.isInteger(body.max_tokens)) return 'max_tokens: Field required';
  const most = MOST_OUTPUT[body.model] ?? 128_000;
  if (body.max_tokens > most) {
    return `max_tokens: ${body.max_tokens} > ${most}, which is the maximum allowed number of output tokens for ${body.model}`;
  }
  if (body.temperature > 1) return 'temperature: range: 0..1';
  if (body.tool_choice && !['auto', 'none', 'any', 'tool'].includes(body.tool_choice.type))
    return 'tool_choice: invalid';
  if (body.tools?.some((tool) => tool.input_schema?.type !== 'object')) return 'input_schema.type: Field required';
  if (body.output_config?.format && body.output_config.format.schema.additionalProperties !== false) {
    return "output_config.format.schema: For 'object' type, 'additionalProperties' must be explicitly set to false";
  }
  if (piecesOf(body).filter(({ ttlMs }) => ttlMs).length > 4)
    return 'A maximum of 4 blocks with cache_control may be provided.';
  return blockProblem(body) ?? turnProblem(body) ?? thinkingProblem(body, headers);
}

function blockProblem(body: Body): string | undefined {
  const blocks = [...(body.system ?? []), ...blocksIn(body)].flatMap((block) => [block, ...(block.content ?? [])]);
  for (const block of blocks) {
    const keys = BLOCK_KEYS[block.type];
    if (!keys || Object.keys(unmarked(block)).some((key) => key !== 'type' && !keys.includes(key))) {
      return `messages: this ${block.type} block does not match any of the expected shapes`;
    }
    if (block.type === 'text' && !block.text.trim()) return 'text content blocks must contain non-whitespace text';
  }
  const ids = blocks.filter(({ type }) => type === 'tool_use').map(({ id }) => id);
  if (ids.some((id) => !/^[\w-]+$/.test(id))) return "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'";
  return new Set(ids).size < ids.length ? '`tool_use` ids must be unique' : undefined;
}

function turnProblem({ messages }: Body): string | undefined {
  let open: string[] = [];
  for (const { role, content } of messages) {
    if (!['user', 'assistant'].includes(role) || content.length === 0)
      return 'messages: a role and content are required';
    const results = content.filter(({ type }) => type === 'tool_result');
    const first = content.slice(0, open.length).map((block) => block.tool_use_id);
    if (results.length !== open.length || open.some((id) => !first.includes(id))) {
      return '`tool_use` ids were found without `tool_result` blocks immediately after';
    }
    open = content.filter(({ type }) => type === 'tool_use').map(({ id }) => id);
  }
  return messages.at(-1)?.role === 'user' ? undefined : 'The conversation must end with a user message.';
}

function thinkingProblem(body: Body, headers: IncomingHttpHeaders): string | undefined {
  const { type, budget_tokens, block_binding } = body.thinking ?? {};
  if (block_binding && !(bindsThinking(body) && headers['anthropic-beta']?.includes('thinking-binding-controls'))) {
    return `thinking.${type}.block_binding: Extra inputs are not permitted`;
  }
  if (type === 'enabled') {
    if (budget_tokens < 1024 || budget_tokens >= body.max_tokens) return 'thinking.budget_tokens is out of bounds';
    const first = body.messages[1]?.content ?? [];
    if (first[0]?.type === 'tool_use') return 'Expected `thinking` or `redacted_thinking`, but found `tool_use`.';
  }
  for (const [index, { content }] of body.messages.entries()) {
    for (const { signature } of content.filter((block) => block.type === 'thinking')) {
      if (!signature.startsWith(`${body.model}/`)) return 'Invalid `signature` in `thinking` block';
      if (signature !== signatureOf(body, index) && block_binding?.prefix_mismatch_behavior !== 'drop_block') {
        return 'This `thinking` block is bound to a different conversation.';
      }
    }
  }
  return undefined;
}

export function piecesOf(body: Body): Piece[] {
  const ttlOf = (control) => control && (control.ttl === '1h' ? 60 : 5) * MINUTE_MS;
  const pieceOf = (block) => ({ text: JSON.stringify(unmarked(block)), ttlMs: ttlOf(block.cache_control) });
  const pieces: Piece[] = [
    ...[...(body.tools ?? []), ...(body.system ?? [])].map(pieceOf),
    // A change to these loses what was cached of the messages.
    { text: JSON.stringify([body.tool_choice, body.thinking?.budget_tokens]) },
    ...blocksIn(body).map(pieceOf),
  ];
  if (body.cache_control) Object.assign(pieces.at(-1) ?? {}, { ttlMs: ttlOf(body.cache_control) });
  return pieces;
}

export function messageEvents({ content, stop_reason, usage, ...message }: Body): string {
  const halves = (text: string) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];
  const events: Body[] = [
    {
      type: 'message_start',
      message: { ...message, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } },
    },
    { type: 'ping' },
  ];
  for (const [index, block] of content.entries()) {
    const { type, text, thinking, signature, input } = block;
    const deltas = [
      ...(text ? halves(text).map((text) => ({ type: 'text_delta', text })) : []),
      ...(thinking ? halves(thinking).map((thinking) => ({ type: 'thinking_delta', thinking })) : []),
      ...(signature ? [{ type: 'signature_delta', signature }] : []),
      ...(input
        ? halves(JSON.stringify(input)).map((partial_json) => ({ type: 'input_json_delta', partial_json }))
        : []),
    ];
    const empty = { text: { text: '' }, thinking: { thinking: '', signature: '' }, tool_use: { input: {} } }[type];
    events.push(
      { type: 'content_block_start', index, content_block: { ...block, ...empty } },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    );
  }
  events.push(
    {
      type: 'message_delta',
      delta: { stop_reason },
      usage: { input_tokens: null, output_tokens: usage.output_tokens },
    },
    { type: 'message_stop' },
  );
  return events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join('');
}
