import { parseJson } from '../../shared/domain/json.js';
import { withoutOpeningReasoning } from '../../shared/domain/output.js';
import { refuseCostlyJson } from '../../shared/domain/sizes.js';
import { afterReasoning, opensWithReasoning, toolCalledIn, withoutCodeFence } from './answer-text.js';
import type { Run } from './run.js';

/** `problem` follows "the answer" in a sentence for the user, and `repair` is said to the model. */
export type Verdict = { output: unknown } | { problem: string; repair: string };

const EMPTY: Verdict = {
  problem: 'is empty.',
  repair: 'Your reply had no answer in it. Go on with the task, and give your whole answer when you are done.',
};

/** Whether the text of a reply that called no tool is the job's answer. */
export function judgeAnswer({ checkAnswer, tools }: Pick<Run, 'checkAnswer' | 'tools'>, text: string): Verdict {
  const output = withoutOpeningReasoning(text);
  const said = opensWithReasoning(text) ? afterReasoning(text) : output;
  if (said.trim() === '' || output.trim() === '') return EMPTY;
  const verdict = checkAnswer ? underSchema(said, checkAnswer) : { output };
  // What fits the schema was asked for, whatever it looks like.
  if (tools.size === 0 || (checkAnswer && 'output' in verdict)) return verdict;

  const tool = toolCalledIn(said, tools);
  if (!tool) return verdict;
  return {
    problem: `is a call to ${tool} written as text. The server may lack a tool-call parser for this model.`,
    repair: `Your call to ${tool} came as plain text, so it was not made. Make it as a proper tool call, or give your answer without it.`,
  };
}

function underSchema(text: string, check: (value: unknown) => string | null): Verdict {
  let read = readJson(text);
  // Only now, since a closing tag can also be inside one of the answer's strings.
  if ('problem' in read) read = readJson(afterReasoning(text));
  const problem = 'problem' in read ? read.problem : check(read.output);
  if (problem === null) return read as { output: unknown };
  return {
    problem: `fails output_schema: ${problem}`,
    repair: `Your answer does not fit the JSON Schema: ${problem}\nAnswer again, with only the corrected JSON.`,
  };
}

function readJson(text: string): { output: unknown } | { problem: string } {
  const json = withoutCodeFence(text);
  try {
    refuseCostlyJson(json);
    return { output: parseJson(json) };
  } catch (error) {
    return { problem: `it is not usable JSON (${(error as Error).message.toWellFormed()})` };
  }
}
