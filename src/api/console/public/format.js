/** Indenting deeply nested JSON would make pages of spaces. */
const MAX_GROWTH = 5;

const whole = new Intl.NumberFormat('en-US');
const dollars = { style: 'currency', currency: 'USD' };
const cents = new Intl.NumberFormat('en-US', dollars);
const fractions = new Intl.NumberFormat('en-US', { ...dollars, maximumSignificantDigits: 3 });
const dayAndTime = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  hour: 'numeric',
  minute: '2-digit',
});

export const count = (number) => whole.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
export const time = (iso) => dayAndTime.format(new Date(iso));
export const words = (name) => name.replaceAll('_', ' ');

/** Under a dollar there are three digits, so that a cheap call never reads as free. */
export function usd(amount) {
  if (amount === null) return 'no price';
  const short = amount < 1 && fractions.format(amount);
  return short && /\.\d{3}/.test(short) ? short : cents.format(amount);
}

/** Dollars where they are known, and tokens where they are not. */
export function amount({ usd: cost, tokens }) {
  return cost === null ? plural(tokens, 'token') : usd(cost);
}

export function budgetText(budget) {
  return [budget.usd && usd(budget.usd), budget.tokens && plural(budget.tokens, 'token')].filter(Boolean).join(' and ');
}

export function percent(part, total) {
  const share = (part / total) * 100;
  if (share > 0 && share < 1) return '<1%';
  return share > 99 && share < 100 ? '>99%' : `${Math.round(share)}%`;
}

/** A number that a double would change stays as it was written, and `JSON.stringify` gives it back so. */
export function parseJson(text) {
  return JSON.parse(text, (_key, value, context) =>
    typeof value === 'number' && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );
}

/** JSON is indented where that changes nothing else in it. */
export function readable(text) {
  try {
    const value = parseJson(text);
    const indented = JSON.stringify(value, null, 2);
    return JSON.stringify(value) === text && indented.length < text.length * MAX_GROWTH ? indented : text;
  } catch {
    return text;
  }
}
