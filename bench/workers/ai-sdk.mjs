import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { generateText, jsonSchema, stepCountIs } from 'ai';
import tool from './tool.mjs';

export default function aiSdk(baseURL) {
  const model = createOpenAICompatible({ name: 'stand-in', baseURL })('priced');
  const tools = {
    lookup: { description: tool.description, inputSchema: jsonSchema(tool.parameters), execute: tool.run },
  };
  return async (prompt) =>
    (await generateText({ model, prompt, tools, stopWhen: stepCountIs(50), telemetry: { isEnabled: false } })).text;
}
