import type { Complaint } from '../protocol.js';
import { WAIT } from '../provider-words.js';
import type { ResponseHeaders } from '../transport/read-body.js';

const MAX_WAIT_MS = 24 * 3600_000;
const MS_PER_UNIT: Record<string, number> = { ms: 1, mil: 1, s: 1000, m: 60_000, h: 3600_000 };

/** The longest wait that an error asks for: in a header, in a field or in words. */
export function retryAfterMs(complaint: Complaint, headers: ResponseHeaders): number | undefined {
  const waits = [waitInHeaders(headers), complaint.retryAfterMs, waitInWords(complaint.message)].filter(
    (wait): wait is number => Number.isFinite(wait),
  );
  return waits.length > 0 ? Math.min(Math.ceil(Math.max(0, ...waits)), MAX_WAIT_MS) : undefined;
}

function waitInHeaders(headers: ResponseHeaders): number | undefined {
  const after = headers.get('retry-after') || 'none';
  const milliseconds = Number(headers.get('retry-after-ms') || 'none');
  return [milliseconds, Number(after) * 1000, Date.parse(after) - Date.now()].find(Number.isFinite);
}

function waitInWords(message: string): number | undefined {
  const wait = WAIT.exec(message)?.[1]?.toLowerCase();
  if (!wait) return undefined;
  const amounts = [...wait.matchAll(/([\d.]+) ?(ms|mil|s|m|h)/g)];
  return amounts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (MS_PER_UNIT[unit] ?? 0), 0);
}
