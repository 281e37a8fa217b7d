import type { PaidCall, TrimEntry } from './log.js';

/** What one model's calls have shown of the size of a job's input. None of it holds for another model. */
export class InputSizes {
  /** The last call that came with usage, from which the next call's input is bounded. */
  measured: { tokens: number; requestBytes: number } | undefined;
  /** The input tokens of the last turn that came with usage. */
  lastTurnInput: number | undefined;
  /** Until one is measured, about what English has. */
  tokensPerByte = 1 / 4;
  trimmedSinceTurn = false;
  /** The size at which the provider has shown the context to be full. */
  window: number | undefined;

  addCall({ usage, request_bytes }: PaidCall, isTurn: boolean): void {
    if (!usage?.input) return;
    // A reply's reasoning can be billed again as input, unless the reply was thrown away.
    this.measured = { tokens: usage.input + (isTurn ? usage.output : 0), requestBytes: request_bytes };
    this.tokensPerByte = Math.min(1, usage.input / request_bytes);
    if (!isTurn) return;
    this.lastTurnInput = usage.input;
    this.trimmedSinceTurn = false;
  }

  addTrim({ results, note, freed_bytes, window }: TrimEntry): void {
    this.trimmedSinceTurn = true;
    this.window = window ?? this.window;
    // Nobody knows how many tokens went, so the bound takes none off, and adds those of the notes.
    this.measured &&= {
      tokens: this.measured.tokens + results * Buffer.byteLength(note),
      requestBytes: this.measured.requestBytes - freed_bytes,
    };
  }
}
