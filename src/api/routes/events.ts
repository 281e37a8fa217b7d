import { once } from 'node:events';
import { withoutResponseItems } from '../../shared/domain/conversation.js';
import type { Entry } from '../../shared/domain/log.js';
import { invalid } from '../../shared/domain/refusal.js';
import { hasEnded } from '../../shared/domain/status.js';
import { readJob } from '../../shared/store/jobs.js';
import { keys } from '../../shared/store/keys.js';
import { LOG_PAGE, readLogPage } from '../../shared/store/logs.js';
import type { Call } from '../http/route.js';
import { findJob } from './find.js';

const KEEP_ALIVE_MS = 15_000;
/** Live text is dropped for a client that does not read it. The whole reply follows as an event. */
const MAX_UNREAD_BYTES = 1_000_000;

/** An event's id is its place in the job's log. */
export async function streamEvents(call: Call): Promise<void> {
  const { services, id, request, response, gone } = call;
  const { store } = services;
  let position = Number(request.get('last-event-id') ?? 0);
  if (!Number.isSafeInteger(position) || position < 0)
    throw invalid('Last-Event-ID', 'Last-Event-ID must be the id of an event.');
  let job = await findJob(call);
  // An EventSource reconnects whenever a stream ends, unless it is told that there is no more.
  if (hasEnded(job.status) && position >= (await store.redis.llen(keys.log(id))))
    return void response.status(204).end();

  response.writeHead(200, { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' }).flushHeaders();
  const deltas = new LiveText(
    (text) => response.writableLength < MAX_UNREAD_BYTES && response.write(frame('text.delta', { job_id: id, text })),
  );
  const watch = services.watcher.watch(id, gone, (text) => deltas.add(text));
  const keepAlive = setInterval(() => response.write(': still here\n\n'), KEEP_ALIVE_MS);
  try {
    for (;;) {
      deltas.hold();
      job = await findJob(call);
      const page = await readLogPage(store, id, position);
      for (const entry of page) {
        if (entry.type === 'model.reply') deltas.releaseBefore(entry);
        const isLast = entry === page.at(-1) && page.length < LOG_PAGE && entry.type.startsWith('job.');
        const data = describe(entry);
        position++;
        if (!data) continue;
        const event = { job_id: id, ...data, job: isLast ? await readJob(store, id) : undefined };
        if (!response.write(`id: ${position}\n${frame(entry.type, event)}`))
          await once(response, 'drain', { signal: gone });
      }
      if (page.length === LOG_PAGE) continue;
      deltas.release();
      if (hasEnded(job.status) || !(await watch.changed())) break;
    }
  } catch (error) {
    if (!gone.aborted) throw error;
  } finally {
    clearInterval(keepAlive);
    watch.close();
  }
  response.end();
}

function frame(type: string, data: object): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`;
}

function describe(entry: Entry): object | undefined {
  const at = new Date(entry.at).toISOString();
  if (entry.type === 'model.reply') {
    const { turn, message, finish, usage, cost_usd } = entry;
    const tokens = usage && {
      input_tokens: usage.input,
      cached_input_tokens: usage.cached,
      output_tokens: usage.output,
    };
    return { at, turn, message: withoutResponseItems(message), finish_reason: finish, usage: tokens, cost_usd };
  }
  const isEvent = entry.type === 'tool.result' || (entry.type.startsWith('job.') && entry.type !== 'job.continued');
  return isEvent ? { ...entry, at } : undefined;
}

/** Keeps live text in order with stored events, which are read a moment after they happen. */
class LiveText {
  private held: { text: string; at: number }[] | undefined = [];

  constructor(private readonly send: (text: string) => void) {}

  add(text: string): void {
    if (this.held) this.held.push({ text, at: Date.now() });
    else this.send(text);
  }

  hold(): void {
    this.held ??= [];
  }

  /** Text that was heard before a reply was stored belongs to that reply. */
  releaseBefore(reply: Entry): void {
    while (this.held?.[0] && this.held[0].at <= reply.at) this.send(this.held.shift()?.text ?? '');
  }

  release(): void {
    for (const { text } of this.held ?? []) this.send(text);
    this.held = undefined;
  }
}
