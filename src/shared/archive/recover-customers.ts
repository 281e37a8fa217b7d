import { sql } from 'kysely';
import { dayOfTime, monthAround } from '../domain/days.js';
import type { Arrival, BatchRecord, CustomerRecord, Totals } from '../store/records.js';
import { writeChanges } from './changes.js';
import { summed, totalsOf } from './history.js';
import type { Held } from './recover-holds.js';
import type { Database } from './tables.js';

const PAGE = 500;

/**
 * Writes every customer afresh from the history, since the latest totals went with Redis, and so did the reservations.
 * Gives those that Redis needs for these open batches, and the ids of those that have paused jobs.
 */
export async function recoverCustomers(
  tx: Database,
  openBatches: readonly BatchRecord[],
  held: Map<string, Held>,
): Promise<{ arrivals: Arrival[]; pausing: string[] }> {
  const day = dayOfTime(Date.now());
  const [month, next_month] = monthAround(day);
  const [inAll, beforeDay, beforeMonth] = [
    await totalsBefore(tx, 2 ** 31 - 1),
    await totalsBefore(tx, day),
    await totalsBefore(tx, month),
  ];
  const paused = await countPausedJobs(tx);
  const present = new Map<string | undefined, number>();
  for (const { payer } of openBatches) present.set(payer, (present.get(payer) ?? 0) + 1);

  const arrivals: Arrival[] = [];
  for (let after: string | undefined = ''; after !== undefined; ) {
    const page = await tx
      .selectFrom('customers')
      .selectAll()
      .where('id', '>', after)
      .orderBy('id')
      .limit(PAGE)
      .execute();
    const customers = page.map(({ id, owner: key, name, record }): CustomerRecord => {
      const { owner, customer, own_budget, tickets }: CustomerRecord = JSON.parse(record);
      const whose = `${key} ${name}`;
      return {
        ...{ id, kind: 'customer', owner, customer, own_budget, tickets, day, month, next_month },
        ...inAll.get(whose),
        ...held.get(id),
        before_day: beforeDay.get(whose) ?? {},
        before_month: beforeMonth.get(whose) ?? {},
        paused_jobs: paused.get(id),
        present: present.get(id),
      };
    });
    await writeChanges(tx, { customers });
    arrivals.push(...customers.flatMap((record) => (record.present ? { record } : [])));
    after = customers.at(PAGE - 1)?.id;
  }
  return { arrivals, pausing: [...paused.keys()] };
}

async function totalsBefore(tx: Database, day: number): Promise<Map<string, Totals>> {
  const lines = await summed(tx)
    .select(['owner', 'customer'])
    .where('customer', '!=', '')
    .where('day', '<', day)
    .groupBy(['owner', 'customer'])
    .execute();
  return new Map(lines.map((line) => [`${line.owner} ${line.customer}`, totalsOf(line)]));
}

async function countPausedJobs(tx: Database): Promise<Map<string, number>> {
  const groups = await tx
    .selectFrom('jobs')
    .select(['waits_for', sql<number>`count(*)`.as('count')])
    .where('waits_for', 'like', 'customer:%')
    .groupBy('waits_for')
    .execute();
  return new Map(groups.map(({ waits_for, count }) => [waits_for as string, count]));
}
