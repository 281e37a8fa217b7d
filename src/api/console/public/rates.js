import { usd } from './format.js';

const WINDOW_MS = 30_000;
const SHORTEST_MS = 1000;
const readings = new Map();

/** Notes what `id` has spent, and gives its dollars a minute over the last half minute; null until that is known. */
export function measureRate(id, spent) {
  const now = performance.now();
  for (const [other, list] of readings) if (now - list.at(-1).at > WINDOW_MS) readings.delete(other);
  if (spent.usd === null) return null;
  // Spend falls when a budget's period turns.
  const recent = (readings.get(id) ?? []).filter(
    (reading) => now - reading.at <= WINDOW_MS && reading.usd <= spent.usd,
  );
  readings.set(id, [...recent, { at: now, usd: spent.usd }]);
  const [first] = recent;
  return first && now - first.at >= SHORTEST_MS ? ((spent.usd - first.usd) / (now - first.at)) * 60_000 : null;
}

/** A batch that holds nothing and is not running has stopped spending, whatever it spent a moment ago. */
export function batchRate(batch) {
  const rate = measureRate(batch.id, batch.spent);
  return batch.status === 'running' || batch.held.usd > 0 ? rate : 0;
}

export function rateText(rate) {
  return rate ? `${usd(rate)}/min` : '–';
}
