import type { JobFields } from '../../shared/domain/job-request.js';
import { invalid } from '../../shared/domain/refusal.js';
import type { Resolver } from '../../shared/work/resolver.js';

/** Nobody can answer a waiting job in this protocol, so a tool that could make it wait is refused. */
export function refuseWaiting(resolver: Resolver, fields: JobFields): void {
  const seen = new Set<string>();
  const names = toolsOf(resolver, fields).filter((tool) => typeof tool === 'string');
  const waits = (tool: string | object): boolean => {
    // Only the request's own functions can be returned to the caller, and a sub-agent's are not among them.
    if (typeof tool !== 'string') return true;
    const configured = !seen.has(tool) && resolver.config.tools.get(tool);
    seen.add(tool);
    if (!configured) return false;
    return configured.approval || ('agent' in configured && toolsOf(resolver, { agent: configured.agent }).some(waits));
  };
  const name = names.find(waits);
  if (name) {
    throw invalid(
      'tools',
      `The tool "${name}" can wait for an approval or a result, which OpenAI's protocol cannot give. Remove it, or use POST /v1/jobs.`,
    );
  }
}

function toolsOf(resolver: Resolver, { tools, agent }: JobFields): NonNullable<JobFields['tools']> {
  const { defaults } = resolver.config;
  return tools ?? resolver.agent(agent ?? defaults.agent).tools ?? defaults.tools ?? [];
}
