// A stand-in provider in a process of its own. It shares the machine with what is measured, so it does as little as
// it can, where the tests' one checks every request. A prompt starts with its job's tag, turns and delay.
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface Tally {
  billUsd: number;
  peakInFlight: number;
  refused: number;
  /** When each answered call arrived, by tag, in milliseconds since the epoch. */
  arrivals: Record<string, number[]>;
}

interface ChatRequest {
  messages: { role: string; content: string }[];
}

const USAGE = { prompt_tokens: 500, completion_tokens: 100, total_tokens: 600 };
const NANOS_PER_CALL = USAGE.prompt_tokens * 2000 + USAGE.completion_tokens * 10_000;
const JSON_TYPE = { 'content-type': 'application/json' };

const requestsPerSecond = Number(process.argv[2]);
const lastSecond: number[] = [];
let arrivals: Tally['arrivals'] = {};
let [calls, refused, inFlight, peakInFlight] = [0, 0, 0, 0];

function isOverRate(now: number): boolean {
  if (!requestsPerSecond) return false;
  while ((lastSecond[0] ?? now) <= now - 1000) lastSecond.shift();
  if (lastSecond.length >= requestsPerSecond) return true;
  lastSecond.push(now);
  return false;
}

function completion({ messages }: ChatRequest, turns: number): string {
  const results = messages.filter((message) => message.role === 'tool');
  const turn = results.length + 1;
  const call = { id: `call_${turn}`, type: 'function', function: { name: 'lookup', arguments: `{"turn":${turn}}` } };
  const right = results.filter(({ content }, i) => content === `record ${i + 1}`).length;
  const choice =
    turn < turns
      ? { index: 0, finish_reason: 'tool_calls', message: { role: 'assistant', content: null, tool_calls: [call] } }
      : { index: 0, finish_reason: 'stop', message: { role: 'assistant', content: `${right} records` } };
  return JSON.stringify({
    id: `chatcmpl-${calls}`,
    object: 'chat.completion',
    created: 0,
    model: 'priced',
    choices: [choice],
    usage: USAGE,
  });
}

const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
  let text = '';
  request.setEncoding('utf8').on('data', (piece) => (text += piece));
  request.on('end', () => {
    const now = performance.timeOrigin + performance.now();
    if (isOverRate(now)) {
      refused++;
      return response
        .writeHead(429, { ...JSON_TYPE, 'retry-after': '1' })
        .end('{"error":{"message":"Rate limit reached."}}');
    }
    const body: ChatRequest = JSON.parse(text);
    const [tag = '', turns, delayMs] = body.messages.find(({ role }) => role === 'user')?.content.split(' ', 3) ?? [];
    arrivals[tag] ??= [];
    arrivals[tag].push(now);
    calls++;
    peakInFlight = Math.max(peakInFlight, ++inFlight);
    const answer = (): void => {
      inFlight--;
      response.setHeader('content-type', 'application/json').end(completion(body, Number(turns)));
    };
    return Number(delayMs) ? setTimeout(answer, Number(delayMs)) : answer();
  });
});

process.on('disconnect', () => process.exit());
process.on('message', () => {
  process.send?.({ billUsd: (calls * NANOS_PER_CALL) / 1e9, peakInFlight, refused, arrivals } satisfies Tally);
  [arrivals, calls, refused, peakInFlight] = [{}, 0, 0, inFlight];
});
server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }, () => {
  process.send?.(`http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`);
});
