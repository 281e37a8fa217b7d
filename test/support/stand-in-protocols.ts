/** The two wire formats of the stand-in provider, with the checks that a strict provider makes. */

// biome-ignore lint/suspicious/noExplicitAny: tests reach freely into the JSON that was sent
export type Body = Record<string, any>;

interface WireCall {
  id: string;
  name: string;
  arguments: string;
}

export interface Answer {
  id: number;
  text: string;
  refusal: string | undefined;
  toolCalls: WireCall[];
  cut: boolean;
  inputTokens: number;
  cachedTokens: number;
  outputTokens: number;
  hasUsage: boolean;
}

interface Step {
  role: string;
  text: string;
  calls: WireCall[];
  answers?: string;
}

interface Protocol {
  steps(body: Body): Step[];
  problem(body: Body): string | undefined;
  whole(answer: Answer, body: Body): Body;
  stream(answer: Answer, body: Body): string;
}

export function transcriptProblem(steps: Step[]): string | undefined {
  if (steps.length === 0) return 'There are no messages.';
  const seen = new Set<string>();
  const open = new Set<string | undefined>();
  for (const step of steps) {
    if (step.role === 'tool') {
      if (!open.delete(step.answers)) return `The tool result ${step.answers} answers no open tool call.`;
    } else if (open.size > 0) break;
    for (const call of step.calls) {
      if (!call.id || !call.name) return 'A tool call has no id or no name.';
      if (seen.has(call.id)) return `The tool call id ${call.id} is repeated.`;
      if (!isJsonObject(call.arguments)) return `The arguments of ${call.id} are not a JSON object.`;
      seen.add(call.id);
      open.add(call.id);
    }
  }
  return open.size > 0 ? `The tool call ${[...open][0]} has no result.` : undefined;
}

export const chat: Protocol = {
  steps: (body) =>
    (body.messages ?? []).map((message: Body) => ({
      role: message.role,
      text: textOf(message.content),
      calls: (message.tool_calls ?? []).map((call: Body) => ({ id: call.id, ...call.function })),
      answers: message.tool_call_id,
    })),

  problem(body) {
    if (body.tools?.length === 0) return 'tools must not be empty.';
    if (body.tool_choice && !body.tools) return 'tool_choice needs tools.';
    if (body.stream_options && !body.stream) return 'stream_options needs stream.';
    for (const message of body.messages ?? []) {
      if ('response_items' in message) return 'Unknown key response_items in a message.';
      if (message.tool_calls?.length === 0) return 'tool_calls must not be empty.';
      if (message.tool_calls?.some((call: Body) => call.type !== 'function')) return 'A tool call has no type.';
      if (message.role === 'assistant' && !message.content && !message.tool_calls)
        return 'A message needs content or tool_calls.';
    }
  },

  whole(answer, body) {
    const calls = answer.toolCalls.map(({ id, ...call }) => ({ id, type: 'function', function: call }));
    const message = {
      role: 'assistant',
      content: answer.text || null,
      refusal: answer.refusal,
      tool_calls: calls.length ? calls : undefined,
    };
    const usage = {
      prompt_tokens: answer.inputTokens,
      completion_tokens: answer.outputTokens,
      total_tokens: answer.inputTokens + answer.outputTokens,
      prompt_tokens_details: { cached_tokens: answer.cachedTokens },
    };
    return {
      id: `chatcmpl-${answer.id}`,
      object: 'chat.completion',
      model: body.model,
      service_tier: body.service_tier,
      choices: [{ index: 0, message, finish_reason: answer.cut ? 'length' : calls.length ? 'tool_calls' : 'stop' }],
      usage: answer.hasUsage ? usage : undefined,
    };
  },

  stream(answer, body) {
    const { choices, usage, ...rest } = chat.whole(answer, body);
    const deltas = [
      { role: 'assistant', refusal: answer.refusal },
      ...words(answer.text).map((content) => ({ content })),
      ...answer.toolCalls.flatMap(({ id, name, arguments: json }, index) => [
        { tool_calls: [{ index, id, type: 'function', function: { name, arguments: json.slice(0, 3) } }] },
        { tool_calls: [{ index, function: { arguments: json.slice(3) } }] },
      ]),
    ];
    const chunks = [
      ...deltas.map((delta) => ({ choices: [{ index: 0, delta }] })),
      { choices: [{ index: 0, delta: {}, finish_reason: choices[0].finish_reason }] },
      ...(body.stream_options?.include_usage && usage ? [{ choices: [], usage }] : []),
    ];
    return `${events(chunks.map((chunk) => ({ ...rest, object: 'chat.completion.chunk', ...chunk })))}data: [DONE]\n\n`;
  },
};

const CHAT_ONLY_FIELDS = [
  'messages',
  'max_tokens',
  'max_completion_tokens',
  'reasoning_effort',
  'response_format',
  'verbosity',
];

export const responses: Protocol = {
  steps(body) {
    const steps: Step[] = [];
    for (const item of body.input ?? []) {
      if (item.type === 'function_call_output') {
        steps.push({ role: 'tool', text: textOf(item.output), calls: [], answers: item.call_id });
        continue;
      }
      const role = item.role ?? 'assistant';
      if (role !== 'assistant' || steps.at(-1)?.role !== role)
        steps.push({ role, text: textOf(item.content), calls: [] });
      if (item.type === 'function_call') steps.at(-1)?.calls.push({ ...item, id: item.call_id });
    }
    return steps;
  },

  problem(body) {
    const unknown = CHAT_ONLY_FIELDS.find((field) => field in body);
    if (unknown) return `Unknown parameter ${unknown}.`;
    if (body.max_output_tokens < 16) return 'max_output_tokens must be at least 16.';
    if (body.tools?.some((tool: Body) => !tool.name)) return 'A tool has no name.';
    for (const [index, item] of (body.input ?? []).entries()) {
      if ('response_items' in item || 'tool_calls' in item) return 'Unknown key in an input item.';
      if (Array.isArray(item.content) && item.content.some((part: Body) => ['text', 'image_url'].includes(part.type))) {
        return 'Unknown type of content part.';
      }
      if (item.type !== 'reasoning') continue;
      if (!item.encrypted_content) return `The item ${item.id} was not stored.`;
      const next = body.input[index + 1];
      if (!next || next.role === 'user') return `The item ${item.id} lacks its following item.`;
    }
  },

  whole(answer, body) {
    const { id, text, refusal } = answer;
    const encrypted = body.include?.includes('reasoning.encrypted_content') ? `sealed-${id}` : undefined;
    const part = refusal ? { type: 'refusal', refusal } : { type: 'output_text', text, annotations: [] };
    const usage = {
      input_tokens: answer.inputTokens,
      output_tokens: answer.outputTokens,
      total_tokens: answer.inputTokens + answer.outputTokens,
      input_tokens_details: { cached_tokens: answer.cachedTokens },
    };
    return {
      id: `resp_${id}`,
      object: 'response',
      model: body.model,
      service_tier: body.service_tier,
      status: answer.cut ? 'incomplete' : 'completed',
      error: null,
      incomplete_details: answer.cut ? { reason: 'max_output_tokens' } : null,
      output: [
        { type: 'reasoning', id: `rs_${id}`, summary: [], encrypted_content: encrypted },
        ...(text || refusal
          ? [{ type: 'message', id: `msg_${id}`, role: 'assistant', status: 'completed', content: [part] }]
          : []),
        ...answer.toolCalls.map((call, index) => ({
          ...call,
          type: 'function_call',
          id: `fc_${id}_${index}`,
          call_id: call.id,
        })),
      ],
      usage: answer.hasUsage ? usage : null,
    };
  },

  stream: (answer, body) =>
    events([
      { type: 'response.created', response: { id: `resp_${answer.id}`, status: 'in_progress', output: [] } },
      ...words(answer.text).map((delta) => ({ type: 'response.output_text.delta', delta })),
      { type: answer.cut ? 'response.incomplete' : 'response.completed', response: responses.whole(answer, body) },
    ]),
};

function textOf(content: unknown): string {
  return Array.isArray(content) ? content.map((part) => part.text ?? '').join('') : String(content ?? '');
}

function isJsonObject(text: string): boolean {
  try {
    return JSON.parse(text).constructor === Object;
  } catch {
    return false;
  }
}

function words(text: string): string[] {
  return text.match(/\S+\s*|\s+/g) ?? [];
}

function events(payloads: Body[]): string {
  return payloads.map((payload) => `data: ${JSON.stringify(payload)}\n\n`).join('');
}
