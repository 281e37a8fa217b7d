import type { JsonObject } from '../../../shared/domain/messages.js';
import { dataOf } from '../openai-style/event.js';
import type { Collector } from '../protocol.js';
import { objectOr, objectsIn, stringOr } from '../untrusted-json.js';

const BEFORE_OUTPUT = new Set(['response.created', 'response.queued', 'response.in_progress', 'ping', 'keepalive']);
const LAST_EVENT = /^response\.(completed|incomplete|failed)$/;

export class ResponsesCollector implements Collector {
  hadOutput = false;
  private response: JsonObject | undefined;
  private error: unknown;
  private readonly items: unknown[] = [];

  constructor(private readonly onText: (text: string) => void) {}

  add(event: { event?: string; data: string }): void {
    if (this.response || event.data.startsWith('[DONE]')) return;
    const data = dataOf(event);
    const type = stringOr(data.type ?? event.event);
    const status = LAST_EVENT.exec(type)?.[1];
    // The failed response that may follow an error has its usage.
    if (data.error) this.error ??= data.error;
    else if (status) this.response = { status, ...objectOr(data.response) };
    else if (!BEFORE_OUTPUT.has(type)) this.hadOutput = true;

    if (type === 'response.output_text.delta') this.onText(stringOr(data.delta));
    if (type === 'response.output_item.done') this.items.push(data.item);
    if (objectsIn(this.response?.output).length > 0) this.hadOutput = true;
  }

  hasEnded(): boolean {
    return Boolean(this.response ?? this.error);
  }

  body(): JsonObject {
    const { output, error, ...rest } = this.response ?? {};
    return { ...rest, error: this.error ?? error, output: objectsIn(output).length > 0 ? output : this.items };
  }
}
