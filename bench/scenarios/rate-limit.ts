import { report } from '../support/measure.js';
import { withRig } from '../support/rig.js';

const POOL = { workers: 2, slots: 100 };

export async function rateLimit(): Promise<void> {
  const requestsPerSecond = 100;
  const providerConfig = { requests_per_minute: requestsPerSecond * 60 };
  for (const [name, config] of Object.entries({ configured: providerConfig, 'known only from 429s': {} })) {
    await withRig({ ...POOL, requestsPerSecond, providerConfig: config }, async (rig) => {
      const { seconds, tally } = await rig.run(2000, { turns: 2, delayMs: 100 });
      report(`Share of the provider's rate, ${name}`, (100 * 4000) / seconds / requestsPerSecond, '%');
      report('Requests that it refused', tally.refused);
    });
  }
}
