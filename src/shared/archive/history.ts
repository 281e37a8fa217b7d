import { sql } from 'kysely';
import type { Totals } from '../store/records.js';
import type { UnconfirmedLine } from '../store/steering.js';
import { type Database, escaped, SPEND_SUMS, type SpendGroups, type SpendSums, unescaped } from './tables.js';

export interface HistoryFilter extends Partial<Pick<SpendGroups, 'owner' | 'customer' | 'batch'>> {
  /** Days, both included. */
  from?: number;
  to?: number;
}

/** The sums of spend by day, which outlive the work. */
export class History {
  constructor(private readonly db: Database) {}

  /** One line for each combination of the groups, in their order. A group that does not apply is empty text. */
  async sums(
    filter: HistoryFilter,
    groups: readonly (keyof SpendGroups)[],
    limit: number,
  ): Promise<(Partial<SpendGroups> & SpendSums)[]> {
    let query = summed(this.db).select(groups).limit(limit);
    for (const group of groups) query = query.groupBy(group).orderBy(group);
    if (filter.from !== undefined) query = query.where('day', '>=', filter.from);
    if (filter.to !== undefined) query = query.where('day', '<=', filter.to);
    for (const name of ['owner', 'customer', 'batch'] as const) {
      const wanted = filter[name];
      if (wanted !== undefined) query = query.where(name, '=', escaped(wanted));
    }
    const lines = await query.execute();
    for (const line of lines) for (const group of groups) if (group !== 'day') line[group] = unescaped(line[group]);
    return lines;
  }

  /** Newest first. */
  async unconfirmedOf(batch: string): Promise<UnconfirmedLine[]> {
    const lines = await this.db
      .selectFrom('spend')
      .select(['day', 'model', 'tier', 'tool', 'unconfirmed_usd', 'unconfirmed_tokens'])
      .where('batch', '=', batch)
      .where((eb) => eb.or([eb('unconfirmed_usd', '>', 0), eb('unconfirmed_tokens', '>', 0)]))
      .orderBy('day', 'desc')
      .execute();
    return lines.map(({ day, model, tier, tool, unconfirmed_usd, unconfirmed_tokens }) => ({
      day,
      model: unescaped(model) || undefined,
      tier: unescaped(tier) || undefined,
      tool: unescaped(tool) || undefined,
      usd: unconfirmed_usd,
      tokens: unconfirmed_tokens,
    }));
  }
}

export function summed(db: Database) {
  return db
    .selectFrom('spend')
    .select(SPEND_SUMS.map((name) => sql<number>`coalesce(sum(${sql.ref(name)}), 0)`.as(name)));
}

/** What these sums come to on an account. */
export function totalsOf({
  input,
  output,
  cost,
  unconfirmed_usd,
  unconfirmed_tokens,
  unconfirmed_calls,
}: SpendSums): Totals {
  return {
    spent_usd: cost + unconfirmed_usd || undefined,
    spent_tokens: input + output + unconfirmed_tokens || undefined,
    unconfirmed_usd,
    unconfirmed_tokens,
    unconfirmed_calls,
  };
}
