import type { Conversation } from '../domain/conversation.js';
import type { JobSpec } from '../domain/job-request.js';
import { stringifyJson } from '../domain/json.js';
import type { Message } from '../domain/messages.js';
import { packOf } from '../domain/packed-result.js';
import { growthAsJson, growthWhenNormalised } from './text-growth.js';

export const HIGHEST_OUTPUT_CAP = 2 ** 20;
/** Some providers raise a smaller cap to this. */
export const LEAST_OUTPUT_CAP = 16;
/** For prompt text that a provider hides, unless its `input_margin_tokens` is set. */
export const USUAL_MARGIN = 2048;
/** Above the dearest image that any provider documents. */
const IMAGE_TOKENS = 50_000;
/** For the fields and the words that a model's client adds to a request, and to a schema. */
const ADDED_BYTES = { request: 150, schema: 300 };

/** A token is at least a byte, so the sum of these is the most tokens that a piece of a request can be. */
export interface Size {
  /** As it is sent. */
  bytes: number;
  /** What the server can add before it counts. */
  growth: number;
}

export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(stringifyJson(value));
}

/** A tool's definition can be long, and serves many jobs. */
const toolSizes = new WeakMap<object, Size>();

function toolSize(tool: object): Size {
  let size = toolSizes.get(tool);
  if (!size) {
    const text = Buffer.from(`${stringifyJson(tool)},`);
    size = { bytes: text.length, growth: growthWhenNormalised(text) + growthAsJson(text) };
    toolSizes.set(tool, size);
  }
  return size;
}

/** The size of a request without its messages. */
export function envelopeSize({ model, instructions, params, output_schema }: JobSpec, tools: object[]): Size {
  // The schema travels as text, inside the instructions.
  const schema = output_schema && stringifyJson(stringifyJson(output_schema));
  const text = Buffer.from(stringifyJson([model, instructions, params, []]) + (schema ?? ''));
  const bare = {
    bytes: text.length + ADDED_BYTES.request + (schema ? ADDED_BYTES.schema : 0),
    growth: growthWhenNormalised(text) + growthAsJson(Buffer.from(stringifyJson([params, []]))),
  };
  return tools.map(toolSize).reduce(sumOf, bare);
}

function sumOf(one: Size, other: Size): Size {
  return { bytes: one.bytes + other.bytes, growth: one.growth + other.growth };
}

function messageSize(message: Message): Size {
  const packed = packOf(message);
  if (packed) {
    const { json, labelled } = packed;
    const { bytes, growth } = messageSize({ ...labelled, content: '' });
    return {
      bytes: bytes - '""'.length + json.length,
      growth: growth + growthWhenNormalised(json) + growthAsJson(json),
    };
  }
  const parts = Array.isArray(message.content) ? message.content : undefined;
  const content = parts?.filter((part) => part.type !== 'image_url');
  const text = Buffer.from(stringifyJson(content ? { ...message, content } : message));
  const images = (parts?.length ?? 0) - (content?.length ?? 0);
  const calls = message.role === 'assistant' && message.tool_calls ? stringifyJson(message.tool_calls) : '';
  return {
    bytes: text.length + images * IMAGE_TOKENS + ','.length,
    // Chat templates write tool calls, and some their results, as JSON of their own making.
    growth: growthWhenNormalised(text) + growthAsJson(message.role === 'tool' ? text : Buffer.from(calls)),
  };
}

export interface InputBound {
  requestBytes: number;
  /** The provider cannot bill more input than this. */
  tokens: number;
  /** A fair guess, for rate limits. */
  likelyTokens: number;
}

/** Bounds the input of a conversation's next call, measuring each message once. */
export class InputMeter {
  /** The size of the request up to each of its messages. The first has none of them. */
  private readonly totals: Size[];

  constructor(
    envelope: Size,
    private readonly marginTokens: number,
  ) {
    this.totals = [envelope];
  }

  bound({ messages, measured }: Pick<Conversation, 'messages' | 'measured'>): InputBound {
    let total = this.totals.at(-1) as Size;
    for (const message of messages.slice(this.totals.length - 1)) {
      total = sumOf(total, messageSize(message));
      this.totals.push(total);
    }
    const { tokens: countedTokens = 0, requestBytes: countedBytes = 0 } = measured ?? {};
    const addedBytes = Math.max(0, total.bytes - countedBytes);
    const addedGrowth = total.growth - (this.totals.findLast(({ bytes }) => bytes <= countedBytes)?.growth ?? 0);
    return {
      requestBytes: total.bytes,
      tokens: countedTokens + addedBytes + addedGrowth + (measured ? 0 : this.marginTokens),
      likelyTokens: countedTokens + Math.ceil(addedBytes / 4),
    };
  }
}
