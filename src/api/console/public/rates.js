import { usd } from './format.js';
import { quiet } from './parts.js';

const WINDOW_MS = 20_000;
const SHORTEST_MS = 1000;
const readings = new Map();

/**
 * Notes what `id` has spent, and gives its recent dollars a minute; null until that is known. What is not running and
 * holds nothing has stopped spending, whatever it spent a moment ago.
 */
export function measureRate(id, { status, spent, held }) {
  const now = performance.now();
  for (const [other, list] of readings) if (now - list.at(-1).at > WINDOW_MS) readings.delete(other);
  if (spent.usd === null) return null;
  if (status !== 'running' && held.usd === 0) return 0;
  // Spend falls when a budget's period turns.
  const recent = (readings.get(id) ?? []).filter(
    (reading) => now - reading.at <= WINDOW_MS && reading.usd <= spent.usd,
  );
  readings.set(id, [...recent, { at: now, usd: spent.usd }]);
  const [first] = recent;
  return first && now - first.at >= SHORTEST_MS ? ((spent.usd - first.usd) / (now - first.at)) * 60_000 : null;
}

export function rateText(rate) {
  return rate ? `${usd(rate)}/min` : null;
}

export function rateFigure(rate, note = `over the last ${WINDOW_MS / 1000} seconds`) {
  return ['Spending now', rate === null ? '–' : [usd(rate), quiet('/min')], note];
}
