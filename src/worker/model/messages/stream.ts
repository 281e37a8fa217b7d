import type { JsonObject } from '../../../shared/domain/messages.js';
import { dataOf } from '../openai-style/event.js';
import type { Collector } from '../protocol.js';
import { objectOr, objectsIn, stringOr } from '../untrusted-json.js';

const PIECEWISE = ['text', 'thinking', 'signature', 'partial_json'];

export class MessagesCollector implements Collector {
  hadOutput = false;
  private message: JsonObject = {};
  private usage: JsonObject = {};
  private error: unknown;
  private readonly blocks = new Map<unknown, JsonObject>();

  constructor(private readonly onText: (text: string) => void) {}

  add(event: { event?: string; data: string }): void {
    if (this.hasEnded()) return;
    const data = dataOf(event);
    const type = data.type ?? event.event;
    if (data.error) this.error = data.error;
    else if (type === 'message_start') this.addToMessage(objectOr(data.message), objectOr(data.message).usage);
    else if (type === 'message_delta') this.addToMessage(objectOr(data.delta), data.usage);
    else if (type === 'content_block_start') this.startBlock(data.index, objectOr(data.content_block));
    else if (type === 'content_block_delta') this.addToBlock(data.index, objectOr(data.delta));
  }

  /** The event that gives the reason also has the final usage. */
  hasEnded(): boolean {
    return Boolean(this.error ?? this.message.stop_reason);
  }

  body(): JsonObject {
    // A running count is not the bill of a reply that then failed.
    if (this.error) return { id: this.message.id, error: this.error };
    // A call's input stays text, so that one that was cut is seen to be.
    const content = Array.from(this.blocks.values(), ({ partial_json, ...block }) =>
      partial_json ? { ...block, input: partial_json } : block,
    );
    return { ...this.message, content, usage: this.usage };
  }

  private addToMessage(fields: JsonObject, usage: unknown): void {
    this.message = { ...this.message, ...fields };
    const given = Object.entries(objectOr(usage)).filter(([, value]) => value !== null);
    // The output that the first event counts is only a start.
    this.usage = { ...this.usage, output_tokens: undefined, ...Object.fromEntries(given) };
  }

  private startBlock(index: unknown, block: JsonObject): void {
    this.hadOutput = true;
    this.blocks.set(index, block);
    if (block.type === 'text' && block.text) this.onText(stringOr(block.text));
  }

  private addToBlock(index: unknown, delta: JsonObject): void {
    const block = this.blocks.get(index);
    if (!block) throw new Error('its stream added to a block that it had not started.');
    for (const field of PIECEWISE) if (field in delta) block[field] = stringOr(block[field]) + stringOr(delta[field]);
    if (delta.citation) block.citations = [...objectsIn(block.citations), delta.citation];
    if (delta.type === 'text_delta') this.onText(stringOr(delta.text));
  }
}
