import { type PaidCall, tokensOf } from '../../shared/domain/log.js';
import { type Message, textOf } from '../../shared/domain/messages.js';
import { type Ending, failure, type Run } from './run.js';

/** About three times what English has. Only letters and digits count: a long run of spaces or dashes can be one token. */
const MOST_LETTERS_PER_TOKEN = 12;
/** In less text than this, a low count proves nothing. */
const MANY_LETTERS = 16_000;
const SMALLEST_WINDOW = 1024;
const NOT_LETTERS = /[^\p{L}\p{N}]+/gu;

/**
 * Some servers drop what does not fit their context window, and answer the rest without a word. Only their count of
 * input tokens shows it. The letters are counted only where that count is suspect, which keeps the work off most turns.
 */
export function wasPromptCut({ spec, conversation }: Run, { usage, request_bytes }: PaidCall): boolean {
  if (!usage?.input) return false;
  const { messages } = conversation;
  const { lastTurnInput = 0, trimmedSinceTurn } = conversation.sizes;
  // Some proxies give the same made-up count for every call.
  if (usage.input === lastTurnInput && usage.input < SMALLEST_WINDOW) return false;
  const mostLetters = Math.max(usage.input * MOST_LETTERS_PER_TOKEN, MANY_LETTERS);
  if (request_bytes > mostLetters && letters(spec.instructions) + lettersIn(messages) > mostLetters) return true;

  // Large tool results were added, and yet the input is no larger than last time.
  if (usage.input > lastTurnInput || trimmedSinceTurn) return false;
  return lettersIn(messages.slice(messages.findLastIndex(({ role }) => role !== 'tool') + 1)) > MANY_LETTERS;
}

export function contextFull({ provider }: Run, paid: PaidCall, promptWasCut: boolean): Ending {
  const counted = tokensOf(paid);
  const cause = promptWasCut
    ? `cut the prompt to fit its context window: it read only ${counted.input} tokens of it`
    : `cut its reply short: the context window was full after ${counted.input} tokens of input and ${counted.output} of output`;
  return failure({
    code: 'context_full',
    message: `${provider.name} ${cause}. Shorten the input, or use a larger context window.`,
  });
}

/** Not of replies, whose reasoning a chat template may rightly leave out. */
function lettersIn(messages: readonly Message[]): number {
  return messages.reduce((sum, message) => sum + (message.role === 'assistant' ? 0 : letters(textOf(message))), 0);
}

function letters(text: string | null): number {
  return text?.replace(NOT_LETTERS, '').length ?? 0;
}
