import { type ParsedTokenInfo, Tokenizer, TokenParser, TokenType } from '@streamparser/json';
import { parseNumber } from '../../shared/domain/json.js';
import { invalid, Refusal } from '../../shared/domain/refusal.js';
import { MAX_JOB_BYTES, refuseJsonOf } from '../../shared/domain/sizes.js';
import type { JsonRow } from './json-row.js';
import { onLine, optionTooLarge, rowTooLarge } from './text.js';

/** Where the rows are: objects one after another, the items of an array, or `jobs` beside a batch's options. */
export type Layout = 'objects' | 'array' | 'request';

/** A row, a request's other member, or the fault that ended the reading. */
export type Found = JsonRow | { member: string; value: unknown } | { line: number; problem: string };

interface OpenValue {
  line: number;
  member: string | undefined;
  depth: number;
  offset: number;
  values: number;
}

const { LEFT_BRACE, LEFT_BRACKET, RIGHT_BRACE, RIGHT_BRACKET, COLON, COMMA, STRING, NULL } = TokenType;
const LINE_WITH_BREAK = /[^\r\n]*(?:\r\n|\r|\n|$)/g;

/**
 * Streams JSON that may spread over any number of lines, holding few rows at a time.
 * `forTemplate` keeps the numbers of rows as they were written.
 */
export async function* readJsonDocument(
  text: AsyncIterable<string>,
  layout: Layout,
  forTemplate = false,
): AsyncGenerator<Found> {
  const reader = new DocumentReader(layout, forTemplate);
  for await (const piece of text) {
    for (const part of piece.match(LINE_WITH_BREAK) ?? []) reader.write(part);
    yield* reader.found.splice(0);
    if (reader.failed) return;
  }
  reader.end();
  yield* reader.found;
}

class ExactTokenizer extends Tokenizer {
  asWritten = false;

  protected override parseNumber(text: string): number {
    // The parser only passes it on.
    return parseNumber(text, this.asWritten) as number;
  }
}

class DocumentReader {
  readonly found: Found[] = [];
  failed = false;
  private readonly tokenizer = new ExactTokenizer();
  private readonly values = new TokenParser({ separator: '' });
  /** Checks the punctuation around the values, each of which it sees as a null. */
  private readonly outline: TokenParser;
  private open: OpenValue | undefined;
  private line = 1;
  private lastRowLine = 0;
  private depth = 0;
  private charsSinceToken = 0;
  private lastString = '';
  private afterColon = false;
  private hasJobs = false;

  constructor(
    private readonly layout: Layout,
    private readonly forTemplate: boolean,
  ) {
    this.outline = new TokenParser({ paths: [], keepStack: false, separator: layout === 'objects' ? '' : undefined });
    this.tokenizer.onToken = (info): void => this.take(info);
    this.values.onValue = ({ value, stack }): void => {
      if (stack.length === 0) this.finish(value);
    };
  }

  write(part: string): void {
    this.attempt(() => this.tokenizer.write(part), 'Look for a missing or extra comma, quote or bracket.');
    if (part.endsWith('\n') || part.endsWith('\r')) this.line++;
    // A string gives no token until it ends, so one that never does is stopped here.
    this.charsSinceToken += part.length;
    if (this.charsSinceToken > 2 * MAX_JOB_BYTES) throw this.tooLarge();
  }

  end(): void {
    this.attempt(() => {
      this.tokenizer.end();
      this.values.end();
      if (!this.outline.isEnded) this.outline.end();
    }, 'It ends before a quote or bracket is closed.');
    if (this.layout === 'request' && !this.hasJobs) this.found.push({ member: 'jobs', value: undefined });
  }

  private attempt(step: () => void, fix: string): void {
    if (this.failed) return;
    try {
      step();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      this.failed = true;
      const cause = (error as Error).message.match(/^Unexpected .{1,60}?(?= (at chunk|in state))/s)?.[0];
      this.found.push({ line: this.line, problem: `Not valid JSON${cause ? ` (${cause})` : ''}. ${fix}` });
    }
  }

  private take(info: ParsedTokenInfo): void {
    const { token, offset } = info;
    this.charsSinceToken = 0;
    if (!this.open && this.startsValue(token)) this.begin(offset);
    if (token === LEFT_BRACE || token === LEFT_BRACKET) this.depth++;
    if (token === RIGHT_BRACE || token === RIGHT_BRACKET) this.depth--;
    const { open } = this;
    if (open) {
      if (offset - open.offset >= MAX_JOB_BYTES) throw this.tooLarge();
      this.count(open, token);
    }
    (open ? this.values : this.outline).write(info);
    if (token === STRING) this.lastString = info.value as string;
    this.afterColon = token === COLON;
    this.tokenizer.asWritten = this.forTemplate || (this.afterColon && this.lastString === 'custom_id');
  }

  private count(open: OpenValue, token: TokenType): void {
    // A key is counted as a string, and taken off again at its colon.
    if (token === COLON) open.values--;
    else if (token !== COMMA && token !== RIGHT_BRACE && token !== RIGHT_BRACKET) open.values++;
    try {
      refuseJsonOf(this.depth - open.depth, open.values);
    } catch (error) {
      throw onLine(open.line, error as Refusal);
    }
  }

  private startsValue(token: TokenType): boolean {
    if (token === COMMA || token === COLON || token === RIGHT_BRACE || token === RIGHT_BRACKET) return false;
    if (this.layout !== 'request') return this.depth === (this.layout === 'array' ? 1 : 0);
    if (this.depth === 0 && token !== LEFT_BRACE) throw invalid(null, 'The body must be an object: {"jobs": [...]}.');
    if (this.depth !== 1 || !this.afterColon) return this.depth === 2;
    if (this.lastString !== 'jobs' || token !== LEFT_BRACKET) return true;
    if (this.hasJobs) throw invalid('jobs', 'jobs is given twice. Join the two arrays.');
    this.hasJobs = true;
    return false;
  }

  private begin(offset: number): void {
    this.outline.write({ token: NULL, value: null });
    const member = this.layout === 'request' && this.depth === 1 ? this.lastString : undefined;
    // Rows that share a line, or whose lines the sender never sees, are numbered by their place.
    if (member === undefined)
      this.lastRowLine = Math.max(this.lastRowLine + 1, this.layout === 'request' ? 0 : this.line);
    const line = member === undefined ? this.lastRowLine : this.line;
    this.open = { line, member, depth: this.depth, offset, values: 0 };
  }

  private tooLarge(): Refusal {
    const { member, line = this.line } = this.open ?? {};
    return member === undefined ? rowTooLarge(line) : optionTooLarge(member);
  }

  private finish(value: unknown): void {
    const { line, member } = this.open as OpenValue;
    this.found.push(member === undefined ? { line, value } : { member, value });
    this.open = undefined;
  }
}
