import type { Dispatcher } from 'undici';
import type { Config, ToolConfig } from '../../shared/config/config.js';
import { withoutSecrets } from '../../shared/config/secrets.js';
import { StartupError } from '../../shared/config/startup-error.js';
import type { JobSpec } from '../../shared/domain/job-request.js';
import type { FunctionTool } from '../../shared/domain/messages.js';
import type { Log } from '../../shared/log.js';
import type { Tool, Tools } from '../agent/tool-port.js';
import { openConnections } from '../connections.js';
import { agentTool, callerTool } from './definitions.js';
import { httpTool } from './http-tool.js';
import type { McpSource } from './mcp/source.js';
import { moduleTool } from './module-tool.js';
import { messageOf } from './results.js';

/** `unavailable` would hit any job with that tool; `invalid` is this job's own fault. */
export type ToolProblem = { message: string } & ({ kind: 'unavailable'; source: string } | { kind: 'invalid' });

/** A worker's configured tools, and the connections and processes behind them. */
export class Toolbox {
  private readonly tools = new Map<string, Tool>();
  private readonly servers = new Map<string, McpSource>();

  private constructor(private readonly dispatcher: Dispatcher) {}

  static async open(config: Config, log: Log): Promise<Toolbox> {
    const toolbox = new Toolbox(openConnections(config));
    for (const [name, tool] of config.tools) {
      try {
        await toolbox.add(name, tool, config.secrets, log);
      } catch (error) {
        const key = 'module' in tool ? `tools.${name} (${tool.module})` : `tools.${name}`;
        throw new StartupError(withoutSecrets(`${key}: ${messageOf(error)}`, config.secrets));
      }
    }
    return toolbox;
  }

  async toolsFor(wanted: JobSpec['tools']): Promise<{ kind: 'tools'; tools: Tools } | ToolProblem> {
    const tools = new Map<string, Tool>();
    for (const entry of wanted) {
      const found = typeof entry === 'string' ? (this.tools.get(entry) ?? (await this.served(entry))) : defined(entry);
      if ('message' in found) return found;
      for (const tool of Array.isArray(found) ? found : [found]) {
        const { name } = tool.definition.function;
        const other = tools.get(name);
        if (other && other !== tool) {
          const origins = `one from ${originOf(other)} and one from ${originOf(tool)}`;
          return { kind: 'invalid', message: `Two tools are named "${name}", ${origins}. Leave one out or rename it.` };
        }
        tools.set(name, tool);
      }
    }
    return { kind: 'tools', tools };
  }

  async close(): Promise<void> {
    await Promise.all([...this.servers.values()].map((server) => server.close()));
    await this.dispatcher.destroy();
  }

  private async add(name: string, tool: ToolConfig, secrets: string[], log: Log): Promise<void> {
    if ('http' in tool) this.tools.set(name, httpTool(name, tool, secrets, this.dispatcher));
    else if ('module' in tool) this.tools.set(name, await moduleTool(name, tool, secrets));
    else if ('agent' in tool) this.tools.set(name, agentTool(name, tool));
    else {
      // The MCP client is slow to load, and most workers have no use for it.
      const { McpSource } = await import('./mcp/source.js');
      this.servers.set(name, new McpSource(name, tool, secrets, this.dispatcher, log));
    }
  }

  private async served(name: string): Promise<Tool[] | ToolProblem> {
    const state = await this.servers.get(name)?.current();
    if (state?.kind === 'ready') return state.tools;
    const lacking = `This worker's configuration has no tools.${name}. Give every worker the same configuration as the API.`;
    return { kind: 'unavailable', source: name, message: state?.message ?? lacking };
  }
}

function defined(definition: FunctionTool): Tool | ToolProblem {
  try {
    return callerTool(definition);
  } catch (error) {
    return { kind: 'invalid', message: `The parameters of "${definition.function.name}": ${messageOf(error)}` };
  }
}

function originOf(tool: Tool): string {
  return tool.kind === 'caller' ? 'the request' : `tools.${tool.source}`;
}
