import { EventEmitter, once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Answer, type Body, chat, responses, transcriptProblem } from './stand-in-protocols.js';

/** One request, read the same way for both APIs. */
export interface Call {
  api: 'chat' | 'responses';
  body: Body;
  headers: IncomingHttpHeaders;
  /** The path and the query. */
  url: string;
  /** The body as it was sent. */
  text: string;
  bytes: number;
  /** The first user message. */
  prompt: string;
  /** Assistant messages so far, plus one. */
  turn: number;
  /** Every tool result so far, in order. */
  toolResults: string[];
  cap: number | null;
  /** What this call has added to the bill. */
  billNanos: number;
  /** Settles when the reply has been sent or the client has gone. */
  closed: Promise<void>;
}

export interface Reply {
  text?: string;
  /** Arguments that are a string are sent as they are. */
  toolCalls?: { name: string; arguments?: unknown; id?: string }[];
  refusal?: string;
  /** By default a quarter of the request's bytes. */
  inputTokens?: number;
  /** Part of `inputTokens`, and billed like the rest. */
  cachedTokens?: number;
  /** By default a quarter of the reply's characters. Above the cap, the reply is cut. */
  outputTokens?: number;
  ignoreCap?: boolean;
  delayMs?: number;
  /** A status other than 200 sends `error`, and is not billed unless `billed` says so. */
  status?: number;
  error?: { message: string; code?: string; type?: string };
  billed?: boolean;
  headers?: Record<string, string>;
  /** Sent in place of the usual body: a string or bytes as they are, anything else as JSON. */
  raw?: unknown;
  noUsage?: boolean;
  /** Drops the connection before any byte or halfway; or closes the body properly, halfway. */
  cut?: 'before' | 'midway' | 'early_end';
}

export interface StandInOptions {
  reply?: (call: Call) => Reply | Promise<Reply>;
  /** The answer to a request for the count of input tokens. By default, what the call would be billed for. */
  count?: (call: Call) => number;
  record?: boolean;
  inputUsdPerMtok?: number;
  outputUsdPerMtok?: number;
}

export async function startStandIn(options: StandInOptions = {}): Promise<StandIn> {
  const standIn = new StandIn(options);
  await standIn.listen();
  return standIn;
}

/** A model provider on loopback that keeps its own bill, in billionths of a dollar. */
export class StandIn {
  /** The base URL, ending in /v1. */
  url = '';
  reply: NonNullable<StandInOptions['reply']>;
  calls: Call[] = [];
  callCount = 0;
  countRequests = 0;
  /** Why requests were refused as malformed. A correct client leaves this empty. */
  rejections: string[] = [];
  billNanos = 0;
  billTokens = 0;
  inFlight = 0;
  peakInFlight = 0;

  private readonly options: StandInOptions;
  private readonly arrivals = new EventEmitter().setMaxListeners(0);
  private readonly server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    const chunks: Buffer[] = [];
    request.on('data', (chunk) => chunks.push(chunk));
    request.on('end', () => this.serve(request, Buffer.concat(chunks), response));
  });
  private lastId = 0;

  constructor(options: StandInOptions) {
    this.options = options;
    this.reply = options.reply ?? (() => ({}));
  }

  get billUsd(): number {
    return this.billNanos / 1e9;
  }

  async listen(): Promise<void> {
    await once(this.server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
    this.url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}/v1`;
  }

  /** Resolves once this many calls have arrived since the last reset. */
  async waitForCalls(count: number): Promise<void> {
    while (this.callCount < count) await once(this.arrivals, 'call');
  }

  /** Clears the bill and the records, for the next test. */
  reset(reply = this.reply): void {
    Object.assign(this, { reply, calls: [], rejections: [], callCount: 0, countRequests: 0 });
    Object.assign(this, { billNanos: 0, billTokens: 0, peakInFlight: this.inFlight });
  }

  async close(): Promise<void> {
    const closed = once(this.server.close(), 'close');
    this.server.closeAllConnections();
    await closed;
  }

  private async serve(request: IncomingMessage, bytes: Buffer, response: ServerResponse): Promise<void> {
    const route = /\/(chat\/completions|responses|responses\/input_tokens)(\?|$)/.exec(request.url ?? '')?.[1];
    if (!route) return send(response, { status: 404 }, { error: { message: `No route ${request.url}.` } });
    const api = route === 'chat/completions' ? 'chat' : 'responses';
    const protocol = api === 'chat' ? chat : responses;
    const text = bytes.toString();
    const body: Body = JSON.parse(text);
    const steps = protocol.steps(body);
    const problem = protocol.problem(body) ?? transcriptProblem(steps);
    if (problem) {
      this.rejections.push(problem);
      return send(response, { status: 400 }, { error: { message: problem, type: 'invalid_request_error' } });
    }

    const call: Call = {
      api,
      body,
      headers: request.headers,
      url: request.url ?? '',
      text,
      bytes: bytes.length,
      prompt: steps.find((step) => step.role === 'user')?.text ?? '',
      turn: steps.filter((step) => step.role === 'assistant').length + 1,
      toolResults: steps.filter((step) => step.role === 'tool').map((step) => step.text),
      cap: body.max_output_tokens ?? body.max_completion_tokens ?? body.max_tokens ?? null,
      billNanos: 0,
      closed: new Promise((resolve) => response.once('close', resolve)),
    };
    // A count and the call that follows it must agree, so on Responses only what they share is measured.
    const inputBytes =
      api === 'chat' ? bytes.length : Buffer.byteLength(JSON.stringify([body.instructions, body.input, body.tools]));
    const inputTokens = Math.ceil(inputBytes / 4);
    if (route === 'responses/input_tokens') {
      this.countRequests++;
      return send(
        response,
        {},
        { object: 'response.input_tokens', input_tokens: this.options.count?.(call) ?? inputTokens },
      );
    }

    this.arrive(call, response);
    // The input is billed at once, so that a call that is held back and never answered still costs something.
    this.bill(call, inputTokens, 0);
    const reply = await this.reply(call);
    const answer = answerTo(call, reply, inputTokens, ++this.lastId);
    const failed = (reply.status ?? 200) !== 200;
    this.bill(call, -inputTokens, 0);
    if (reply.billed ?? !failed) this.bill(call, answer.inputTokens, answer.outputTokens);

    if (reply.delayMs) await sleep(reply.delayMs, undefined, { ref: false });
    if (reply.raw !== undefined) send(response, reply, reply.raw);
    else if (failed) send(response, reply, { error: reply.error ?? { message: `Stand-in error ${reply.status}.` } });
    else if (body.stream) send(response, reply, protocol.stream(answer, body), 'text/event-stream');
    else send(response, reply, protocol.whole(answer, body));
  }

  private arrive(call: Call, response: ServerResponse): void {
    if (this.options.record !== false) this.calls.push(call);
    this.callCount++;
    this.peakInFlight = Math.max(this.peakInFlight, ++this.inFlight);
    response.once('close', () => this.inFlight--);
    this.arrivals.emit('call');
  }

  private bill(call: Call, inputTokens: number, outputTokens: number): void {
    const { inputUsdPerMtok = 2, outputUsdPerMtok = 10 } = this.options;
    const nanos = Math.round((inputTokens * inputUsdPerMtok + outputTokens * outputUsdPerMtok) * 1000);
    call.billNanos += nanos;
    this.billNanos += nanos;
    this.billTokens += inputTokens + outputTokens;
  }
}

function answerTo(call: Call, reply: Reply, defaultInputTokens: number, id: number): Answer {
  const text = reply.text ?? (reply.toolCalls || reply.refusal ? '' : 'Done.');
  const toolCalls = (reply.toolCalls ?? []).map((tool, index) => ({
    id: tool.id ?? `call_${id}_${index}`,
    name: tool.name,
    arguments: typeof tool.arguments === 'string' ? tool.arguments : JSON.stringify(tool.arguments ?? {}),
  }));
  const characters = toolCalls.reduce((sum, tool) => sum + tool.name.length + tool.arguments.length, text.length);
  const wanted = reply.outputTokens ?? Math.max(1, Math.ceil(characters / 4));
  const outputTokens = reply.ignoreCap ? wanted : Math.min(wanted, call.cap ?? wanted);
  const cut = outputTokens < wanted;
  const shorten = (whole: string): string => whole.slice(0, Math.floor((whole.length * outputTokens) / wanted));
  return {
    id,
    text: cut ? shorten(text) : text,
    refusal: reply.refusal,
    toolCalls: cut ? toolCalls.map((tool) => ({ ...tool, arguments: shorten(tool.arguments) })) : toolCalls,
    cut,
    inputTokens: reply.inputTokens ?? defaultInputTokens,
    cachedTokens: reply.cachedTokens ?? 0,
    outputTokens,
    hasUsage: !reply.noUsage,
  };
}

function send(response: ServerResponse, reply: Reply, body: unknown, type = 'application/json'): void {
  if (reply.cut === 'before') return void response.destroy();
  response.writeHead(reply.status ?? 200, { 'content-type': type, ...reply.headers });
  if (body instanceof Buffer) return void response.end(body);
  const text = typeof body === 'string' ? body : JSON.stringify(body);
  if (!reply.cut) return void response.end(text);
  const middle = text.length >> 1;
  const lastEvent = text.lastIndexOf('\n\n', middle);
  const half = text.slice(0, lastEvent < 0 ? middle : lastEvent + 2);
  if (reply.cut === 'early_end') response.end(half);
  else response.write(half, () => response.destroy());
}
