import { invalid } from '../../shared/domain/refusal.js';
import { MAX_JOB_BYTES } from '../../shared/domain/sizes.js';
import { listNames, rowTooLarge } from './text.js';

const MAX_PLACEHOLDERS = 10_000;
/** Normalising takes time in the square of a run of accents. */
const MAX_NORMALISED_LENGTH = 300;

export interface Template {
  /** The fields that it names, each once. */
  names: string[];
  /** Literal text at even places, and field names between them. */
  parts: string[];
}

export function parseTemplate(text: string): Template {
  const parts = text
    .split(/\{\{([^{}"]+)\}\}/, 2 * MAX_PLACEHOLDERS + 2)
    .map((part, index) => (index % 2 ? part.trim() : part));
  if (parts.length % 2 === 0) {
    throw invalid('template', `template may have at most ${MAX_PLACEHOLDERS.toLocaleString('en')} placeholders.`);
  }
  const names = [...new Set(parts.filter((_, index) => index % 2))];
  if (names.length === 0) {
    throw invalid(
      'template',
      'template names no field, so every row would get the same prompt. Name fields in double braces: "Summarise {{title}}".',
    );
  }
  return { names, parts };
}

/** "Company Name", " company name" and "company_name" are one name. */
export function looseName(name: string): string {
  return (name.length > MAX_NORMALISED_LENGTH ? name : name.normalize())
    .trim()
    .toLowerCase()
    .replace(/[\s_-]+/g, '_');
}

export function fillTemplate(template: Template, line: number, textOf: (name: string) => string): string {
  let prompt = '';
  for (const [index, part] of template.parts.entries()) {
    prompt += index % 2 ? textOf(part) : part;
    if (prompt.length > MAX_JOB_BYTES) throw rowTooLarge(line);
  }
  return prompt;
}

export function describeMissing(missing: string[], present: string[]): string {
  return `The template needs ${listNames(missing)}, but the fields here are ${listNames(present)}. Add the field, or correct the template.`;
}

export function describeNoPrompt(present: string[]): string {
  const example = (present.find((name) => looseName(name) !== 'custom_id') ?? 'title').slice(0, 40);
  return `There is no prompt and no template; the fields here are ${listNames(present)}. Name one of them prompt, or give a template such as "Answer: {{${example}}}".`;
}
