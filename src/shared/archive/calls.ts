import type { SpendLine } from '../store/records.js';
import type { Database, Tables } from './tables.js';

/** A line of the history that tells of one call. What its job's record says is left out. */
export type CallLine = Omit<SpendLine, 'kind' | 'day' | 'owner' | 'customer' | 'batch' | 'root'>;

/** One narrow row for each job, since a million calls pass through here. */
export function callRows(spend: readonly SpendLine[]): Tables['calls'][] {
  const byRoot = new Map<string, CallLine[]>();
  for (const { kind, day, owner, customer, batch, root, job, ...line } of spend) {
    if (!job) continue;
    const lines = byRoot.get(root ?? job) ?? [];
    lines.push(root ? { ...line, job } : line);
    byRoot.set(root ?? job, lines);
  }
  return Array.from(byRoot, ([root_id, lines]) => ({ root_id, lines: JSON.stringify(lines) }));
}

export class ArchivedCalls {
  constructor(private readonly db: Database) {}

  /** In no order. Only a sub-agent's lines name their `job`. */
  async linesUnder(rootId: string): Promise<CallLine[]> {
    const rows = await this.db.selectFrom('calls').select('lines').where('root_id', '=', rootId).execute();
    return rows.flatMap(({ lines }) => JSON.parse(lines));
  }
}
