/** The shortest time for which a provider keeps what it has cached, less a little for the way there. */
export const LIFETIME_MS = 290_000;
const MOST_ENTRIES = 20_000;

/** Values that are forgotten when they have not been used for as long as a provider's cache lasts. */
export class Recent<Value> {
  private readonly entries = new Map<string, { value: Value; usedAt: number }>();

  constructor(private readonly fresh: () => Value) {}

  use(key: string): Value {
    const usedAt = Date.now();
    const known = this.entries.get(key);
    const value = known && usedAt - known.usedAt < LIFETIME_MS ? known.value : this.fresh();
    // A map keeps the order of insertion, so its first key is the one that has gone unused the longest.
    this.entries.delete(key);
    this.entries.set(key, { value, usedAt });
    if (this.entries.size > MOST_ENTRIES) this.entries.delete(this.entries.keys().next().value as string);
    return value;
  }
}
