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
  const customerOf = ({ owner, customer }: Stored) =>
    seen.standing.find(
      (account) =>
        account.kind === 'customer' && account.customer === customer && (account.owner ?? '') === (owner ?? ''),
    )?.id;
  const books = {
    linesOf: groupBy(seen.history, (line) => [line.batch, customerOf(line), `key:${line.owner}`, 'pool']),
    holdsOf: groupBy(holds, ({ job }) => payersOf(seen.byId, job)),
  };
  booksBySnapshot.set(seen, books);
  return books;
}

function firstDayOf(per: string | undefined, today: number): number {
  return per === 'day' ? today : per === 'month' ? monthAround(today)[0] : 0;
}

/** An account with the budget that is in force. A customer's record learns of a new default only when it is next used. */
export function withBudget({ byId }: Snapshot, account: Stored): Stored {
  if (account.kind !== 'customer') return account;
  const { usd, per } =
    account.own_budget ?? byId.get(`key:${account.owner}`)?.customer_budget ?? byId.get('pool').customer_budget ?? {};
  return { ...account, budget_usd: usd, per };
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

export function noteWriteOff({ seen, writeOffs }: World, before: Snapshot, { batch, request, lines }: Stored): void {
  const [was, is] = [before, seen].map(({ byId }) => byId.get('pool')?.written_off_by === request);
  if (is && !was)
    writeOffs.push(...lines.map((line) => ({ ...line, payers: payersOf(seen.byId, seen.byId.get(batch)) })));
}

export function checkMoney(world: World, before: Snapshot, tookHold: boolean): void {
  const { seen } = world;
  const { linesOf, holdsOf } = booksOf(seen);
  const [billsOf, writeOffsOf] = [world.bills, world.writeOffs].map((items) => groupBy(items, ({ payers }) => payers));
  for (const account of [...seen.jobs, ...seen.batches, ...seen.standing]) {
    const [lines, holds, bills, writeOffs] = [linesOf, holdsOf, billsOf, writeOffsOf].map((of) => of(account.id));
    for (const unit of UNITS) {
      const amount = (item: Stored) => item[unit];
      check(account, `held_${unit}`, sum(holds, amount));
      // A charge that was written off may yet turn out to have been billed.
      checkBudget(world, before, withBudget(seen, account), unit, tookHold ? 0 : sum(writeOffs, amount));
      const [bill, spent] = [sum(bills, amount), account[`spent_${unit}`] ?? 0];
      const unconfirmed = account[`unconfirmed_${unit}`] ?? 0;
      ensure(unconfirmed >= 0 && spent - unconfirmed <= bill, account, `has confirmed more than its bill of ${bill}`);
      ensure(bill <= spent + sum([...holds, ...writeOffs], amount), account, `was billed ${bill} ${unit}`);
      if (account.kind === 'job') continue;
      check(account, `spent_${unit}`, spentIn(lines, unit));
      check(
        account,
        `unconfirmed_${unit}`,
        sum(lines, (line) => line[`unconfirmed_${unit}`]),
      );
    }
    if (account.day) checkDays(account, lines, [...holds, ...writeOffs], bills);
  }
}

/** A budget may be lowered below what is spent. But no script may add to what is spent or held beyond it. */
function checkBudget({ seen, day }: World, before: Snapshot, account: Stored, unit: string, leeway: number): void {
  const budget = account[`budget_${unit}`];
  if (budget === undefined) return;
  const committed = (at: Snapshot) => {
    const holds = booksOf(at).holdsOf(account.id);
    const counted = holds.filter((hold) => hold.day >= firstDayOf(account.per, day));
    return spentOf(at, account, unit, day) + sum(counted, (hold) => hold[unit]);
  };
  const now = committed(seen);
  ensure(now <= budget + leeway || now <= committed(before), account, `has passed its budget with ${now} ${unit}`);
}

function checkDays(account: Stored, lines: Stored[], unbooked: Stored[], bills: Stored[]): void {
  for (const period of ['day', 'month']) {
    const earlier = lines.filter(({ day }) => day < account[period]);
    check(account, 'spent_usd', spentIn(earlier, 'usd'), `before_${period}`);
  }
  for (const day of new Set(bills.map((bill) => bill.day))) {
    const isOfDay = (item: Stored) => item.day === day;
    const [billed, excused] = [bills, unbooked].map((items) => sum(items.filter(isOfDay), ({ usd }) => usd));
    ensure(billed <= spentIn(lines.filter(isOfDay), 'usd') + excused, account, `was billed ${billed} on day ${day}`);
  }
}
