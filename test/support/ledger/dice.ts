import fc from 'fast-check';

/** Every choice of one run of the test, so that its seed repeats it. */
export class Dice {
  private numbers: number[] = [];
  private refills = 0;

  constructor(private readonly seed: number) {}

  below(limit: number): number {
    if (this.numbers.length === 0)
      this.numbers = fc.sample(fc.noBias(fc.nat()), { seed: this.seed * 1000 + this.refills++, numRuns: 500 });
    return this.numbers.pop() % limit;
  }

  oneIn(times: number): boolean {
    return this.below(times) === 0;
  }

  pick<Item>(items: readonly Item[]): Item | undefined {
    return items[this.below(items.length || 1)];
  }
}
