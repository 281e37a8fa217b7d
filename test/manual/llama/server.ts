import { spawnSync } from 'node:child_process';
import { freePort, startProcess } from '../../support/processes.js';
import { until } from '../../support/until.js';

const PROGRAM = process.env.LLAMA_SERVER || 'llama-server';
/** Without a prompt cache, the server's counters cover every token of every call. */
const FLAGS =
  '--host 127.0.0.1 --offline --metrics --no-cache-prompt -np 1 -t 1 -fa off --jinja --reasoning off ' +
  '--temp 0 --repeat-last-n 2 --presence-penalty 50';

/** It always takes the token with the best score, and takes 50 off the scores of the last two. */
export async function startLlama(modelPath: string, contextTokens: number) {
  if (spawnSync(PROGRAM, ['--version']).error) {
    throw new Error(`${PROGRAM} was not found. Put it on PATH or set LLAMA_SERVER; docs/prices.md says how to get it.`);
  }
  const port = await freePort();
  const args = ['-m', modelPath, '--port', String(port), '-c', String(contextTokens), ...FLAGS.split(' ')];
  const server = startProcess(PROGRAM, args, {});
  const url = `http://127.0.0.1:${port}`;
  await server.waitForOutput(/listening on/);
  await until(async () => (await fetch(`${url}/health`)).ok);

  async function counters() {
    const text = await (await fetch(`${url}/metrics`)).text();
    const counter = (name: string) => Number(new RegExp(`^llamacpp:${name}_total (.+)$`, 'm').exec(text)?.[1]);
    return { input: counter('prompt_tokens'), output: counter('tokens_predicted') };
  }

  return {
    url,
    stop: () => server.stop('SIGKILL'),
    /** Does the work, and says how many tokens the server itself counted meanwhile. */
    async counting<Result>(work: () => Promise<Result>) {
      const before = await counters();
      const result = await work();
      const after = await counters();
      const [input, output] = [after.input - before.input, after.output - before.output];
      return { result, input, output, total: input + output };
    },
    async tokenize(content: string): Promise<number[]> {
      const response = await fetch(`${url}/tokenize`, { method: 'POST', body: JSON.stringify({ content }) });
      return (await response.json()).tokens;
    },
  };
}
