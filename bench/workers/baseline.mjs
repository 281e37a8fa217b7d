// What one would write instead of using Stipend.
import { createRequire } from 'node:module';
import tool from './tool.mjs';

// The same openai client as Stipend's, not the one that OpenAI Agents brings along.
const { OpenAI } = createRequire(new URL('../../package.json', import.meta.url))('openai');
const tools = [
  { type: 'function', function: { name: 'lookup', description: tool.description, parameters: tool.parameters } },
];

export default function baseline(baseURL, fetch) {
  const client = new OpenAI({ baseURL, apiKey: 'none', fetch });
  return async (prompt) => {
    const messages = [{ role: 'user', content: prompt }];
    for (;;) {
      const { message } = (await client.chat.completions.create({ model: 'priced', messages, tools })).choices[0];
      if (!message.tool_calls?.length) return message.content;
      messages.push(message);
      for (const call of message.tool_calls) {
        messages.push({ role: 'tool', tool_call_id: call.id, content: tool.run(JSON.parse(call.function.arguments)) });
      }
    }
  };
}
