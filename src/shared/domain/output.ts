import { type AssistantMessage, textOf } from './messages.js';

/** As chat templates mark it. Other tags, such as <reasoning>, may be a format that the prompt asked for. */
const OPENING_REASONING =
  /^(?:\s*(?:<think>.*?<\/think>|\[THINK\].*?\[\/THINK\]|◁think▷.*?◁\/think▷)){1,8}(?:\s*\n| *)/s;
/** Some templates open the reasoning in the prompt. Only this exact layout is taken for its end, as a tag may be quoted. */
const LONE_END = '\n</think>\n\n';

/** A server without a parser for its model's reasoning leaves that in the text. */
export function withoutOpeningReasoning(text: string): string {
  const end = text.indexOf(LONE_END);
  const wasOpenedInPrompt = end >= 0 && !leadsIntoQuotedTag(text.slice(0, end));
  return wasOpenedInPrompt ? text.slice(end + LONE_END.length) : text.replace(OPENING_REASONING, '');
}

/** A closing tag is the text's own if it has an opening one, or stands in a block of code. */
function leadsIntoQuotedTag(before: string): boolean {
  let openFence = '';
  for (const [, fence = ''] of before.matchAll(/^ *(`{3,}|~{3,})/gm)) {
    if (!openFence) openFence = fence;
    else if (fence.startsWith(openFence)) openFence = '';
  }
  return openFence !== '' || /<think[\s>]/.test(before);
}

/** What a job with no checked answer shows of its last reply. */
export function outputOfReply(message: AssistantMessage): string | null {
  const text = textOf(message);
  return text && withoutOpeningReasoning(text);
}
