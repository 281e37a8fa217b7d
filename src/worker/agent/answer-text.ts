// Models mark their reasoning and their tool calls in the text that they write. A server should take both out, and
// one that has the wrong chat template leaves them in.

const REASONING_OPENS = /^\s*(<(think|thinking|thought|reasoning)>|\[THINK\]|◁think▷)/;
const REASONING_CLOSES = /<\/(think|thinking|thought|reasoning)>|\[\/THINK\]|◁\/think▷/;

/** What comes right before a call. After a backtick or a quotation mark it is only being quoted. */
const CALL_OPENS = new RegExp(
  `(?<![\`'"])(?:${[
    '<(?:tool_calls?|tool_use|tools|function_calls?|TOOLCALL)>',
    '<function=',
    '<(?:[\\w|｜:]{0,20})(?:invoke|function|tool_call) name="',
    '\\[TOOL_(?:CALLS|REQUEST)\\]',
    '<[|｜](?:python_tag|tool_call|tool_call_begin|tool▁call▁begin|tool▁sep)[|｜]?>',
    '\\bto=(?=functions\\.)',
    '```tool_(?:code|call)',
  ].join('|')})`,
  'g',
);
/** The name itself, or the start of JSON that holds it. */
const CALL_BEGINS =
  /^[\s[]*(?:\{|(?:functions\.|call:|print\((?:default_api\.)?)?([\w-]+)(?:\s*[<>({["]|:\d|\s*\n|\s+json))/;
const CALL_BEGINNING_LENGTH = 200;
const NAME_IN_JSON = /"(?:name|tool|function)"\s*:\s*"(?:functions\.)?([\w-]{1,64})"/g;
/** With no markup, a call is known by being the whole reply. */
const BARE_JSON_CALL = /^\[?\s*\{\s*"(?:name|type|id|tool|function|tool_calls|arguments|parameters)"\s*:/;
const JSON_ARGUMENTS = /"(?:arguments|parameters|args)"\s*:/;
const BARE_CODE_CALL = /^\[?([\w-]{1,64})\((?:\w+=|\{|\))/;

/** Empty if reasoning is all there is. Some templates put its opening tag in the prompt, so it may only close. */
export function afterReasoning(text: string): string {
  const end = REASONING_CLOSES.exec(text);
  if (end) return text.slice(end.index + end[0].length);
  return opensWithReasoning(text) ? '' : text;
}

export function opensWithReasoning(text: string): boolean {
  return REASONING_OPENS.test(text);
}

/** Models often fence their JSON, and a repair for that alone would be a turn paid for nothing. */
export function withoutCodeFence(text: string): string {
  const trimmed = text.trim();
  if (!trimmed.startsWith('```') || !trimmed.endsWith('```')) return trimmed;
  return trimmed.slice(3, -3).replace(/^json/i, '').trim();
}

/** The offered tool that this text tries to call, if any. */
export function toolCalledIn(text: string, offered: { has(name: string): boolean }): string | undefined {
  let jsonStart: number | undefined;
  for (const { 0: mark, index } of text.matchAll(CALL_OPENS)) {
    const start = index + mark.length;
    const begins = CALL_BEGINS.exec(text.slice(start, start + CALL_BEGINNING_LENGTH));
    if (begins?.[1] && offered.has(begins[1])) return begins[1];
    if (begins && !begins[1]) jsonStart ??= start;
  }
  const bare = withoutCodeFence(text);
  const inCode = /\)\]?$/.test(bare) ? BARE_CODE_CALL.exec(bare)?.[1] : undefined;
  if (inCode && offered.has(inCode)) return inCode;
  if (BARE_JSON_CALL.test(bare) && JSON_ARGUMENTS.test(bare)) jsonStart = 0;
  if (jsonStart === undefined) return undefined;
  for (const [, name = ''] of text.slice(jsonStart).matchAll(NAME_IN_JSON)) if (offered.has(name)) return name;
  return undefined;
}
