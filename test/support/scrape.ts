import type { HttpClient } from './http.js';

/** Reads /metrics. `sum` adds up the samples of `stipend_<name>` that have the given labels, and throws if none has. */
export async function scrape(client: Pick<HttpClient, 'get'>) {
  const { status, body: text } = await client.get('/metrics');
  if (status !== 200) throw new Error(`/metrics answered ${status}.`);
  const samples = [...(text as string).matchAll(/^stipend_(\w+)(\{.*\})? (\S+)$/gm)].map(
    ([, name, labels = '', value]) => ({ name, labels, value: Number(value) }),
  );
  return {
    text: text as string,
    series: samples.map(({ name, labels }) => name + labels),
    sum(name: string, labels: Record<string, string> = {}) {
      const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
      const found = samples.filter((one) => one.name === name && wanted.every((pair) => one.labels.includes(pair)));
      if (found.length === 0) throw new Error(`There is no series ${name} with ${JSON.stringify(labels)}.`);
      return found.reduce((sum, { value }) => sum + value, 0);
    },
  };
}
