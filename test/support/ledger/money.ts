// What is true of money between any two scripts.
import { monthAround } from '../../../src/shared/domain/days.js';
import { check, ensure, groupBy, payersOf, type Snapshot, type Stored, sum } from './snapshot.js';
import type { World } from './world.js';

const UNITS = ['usd', 'tokens'];

const CONFIRMED = {
  usd: (line: Stored) => line.cost ?? 0,
  tokens: (line: Stored) => (line.input ?? 0) + (line.output ?? 0),
};

function spentIn(lines: Stored[], unit: string): number {
  return sum(lines, (line) => CONFIRMED[unit](line) + (line[`unconfirmed_${unit}`] ?? 0));
}

const booksBySnapshot = new WeakMap();

/** By account: its lines of the history, and its open holds. Neither comes from the account's own record. */
function booksOf(seen: Snapshot) {
  if (booksBySnapshot.has(seen)) return booksBySnapshot.get(seen);
  const holds = seen.jobs.flatMap((job) =>
    Object.values<Stored>(job.holds ?? {}).flatMap((hold) => (hold.charged ? [] : { ...hold, job })),
  );
  const books = {
    linesOf: groupBy(seen.history, (line) => [line.batch, `key:${line.owner}`, 'pool']),
    holdsOf: groupBy(holds, ({ job }) => payersOf(seen.byId, job)),
  };
  booksBySnapshot.set(seen, books);
  return books;
}

function firstDayOf(per: string | undefined, today: number): number {
  return per === 'day' ? today : per === 'month' ? monthAround(today)[0] : 0;
}

/** What counts against an account's budget today, without what it holds. */
export function spentOf(seen: Snapshot, account: Stored, unit: string, today: number): number {
  if (account.kind === 'job') return seen.byId.get(account.id)?.[`spent_${unit}`] ?? 0;
  const from = firstDayOf(account.per, today);
  const lines = booksOf(seen).linesOf(account.id);
  return spentIn(
    lines.filter(({ day }) => day >= from),
    unit,
  );
}

export function checkMoney(world: World, before: Snapshot): void {
  const { seen } = world;
  const { linesOf, holdsOf } = booksOf(seen);
  const billsOf = groupBy(world.bills, ({ payers }) => payers);
  for (const account of [...seen.jobs, ...seen.batches, ...seen.standing]) {
    const [lines, holds, bills] = [linesOf(account.id), holdsOf(account.id), billsOf(account.id)];
    for (const unit of UNITS) {
      const amount = (item: Stored) => item[unit];
      check(account, `held_${unit}`, sum(holds, amount));
      checkBudget(world, before, account, unit);
      const [bill, spent] = [sum(bills, amount), account[`spent_${unit}`] ?? 0];
      const unconfirmed = account[`unconfirmed_${unit}`] ?? 0;
      ensure(unconfirmed >= 0 && spent - unconfirmed <= bill, account, `has confirmed more than its bill of ${bill}`);
      ensure(bill <= spent + sum(holds, amount), account, `was billed ${bill} ${unit}`);
      if (account.kind === 'job') continue;
      check(account, `spent_${unit}`, spentIn(lines, unit));
      check(
        account,
        `unconfirmed_${unit}`,
        sum(lines, (line) => line[`unconfirmed_${unit}`]),
      );
    }
    if (account.day) checkDays(account, lines, holds, bills);
  }
}

/** A budget may be lowered below what is spent. But no script may add to what is spent or held beyond it. */
function checkBudget({ seen, day }: World, before: Snapshot, account: Stored, unit: string): void {
  const budget = account[`budget_${unit}`];
  if (budget === undefined) return;
  const committed = (at: Snapshot) => {
    const holds = booksOf(at).holdsOf(account.id);
    const counted = holds.filter((hold) => hold.day >= firstDayOf(account.per, day));
    return spentOf(at, account, unit, day) + sum(counted, (hold) => hold[unit]);
  };
  const now = committed(seen);
  ensure(now <= budget || now <= committed(before), account, `has passed its budget with ${now} ${unit}`);
}

function checkDays(account: Stored, lines: Stored[], holds: Stored[], bills: Stored[]): void {
  for (const period of ['day', 'month']) {
    const earlier = lines.filter(({ day }) => day < account[period]);
    check(account, `before_${period}.spent_usd`, spentIn(earlier, 'usd'));
  }
  for (const day of new Set(bills.map((bill) => bill.day))) {
    const isOfDay = (item: Stored) => item.day === day;
    const [billed, held] = [bills, holds].map((items) => sum(items.filter(isOfDay), ({ usd }) => usd));
    ensure(billed <= spentIn(lines.filter(isOfDay), 'usd') + held, account, `was billed ${billed} on day ${day}`);
  }
}
