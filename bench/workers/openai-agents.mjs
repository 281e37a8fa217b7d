import { Agent, tool as defineTool, OpenAIProvider, Runner, setTracingDisabled } from '@openai/agents';
import tool from './tool.mjs';

export default function openAiAgents(baseURL) {
  setTracingDisabled(true);
  const runner = new Runner({
    modelProvider: new OpenAIProvider({ baseURL, apiKey: 'none', useResponses: false }),
    tracingDisabled: true,
  });
  const lookup = defineTool({
    name: 'lookup',
    description: tool.description,
    parameters: tool.parameters,
    execute: tool.run,
  });
  const agent = new Agent({ name: 'bench', model: 'priced', tools: [lookup] });
  return async (prompt) => (await runner.run(agent, prompt, { maxTurns: 50 })).finalOutput;
}
