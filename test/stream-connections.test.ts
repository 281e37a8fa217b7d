import { expect, onTestFinished, test } from 'vitest';
import { Models } from '../src/worker/model/models.js';
import { configWith, requestWith } from './support/model-setup.js';
import { startStandIn } from './support/stand-in.js';

test("a stream's connection is not used again, since some servers hang up without saying so", async () => {
  const standIn = await startStandIn();
  const models = new Models(configWith({ t: { base_url: standIn.url } }));
  onTestFinished(async () => void (await Promise.all([models.close(), standIn.close()])));
  for (const onText of [undefined, () => {}]) {
    await models.get('t:m').call(requestWith(), new AbortController().signal, onText);
  }
  expect(standIn.calls.map(({ headers }) => headers.connection)).toEqual(['keep-alive', 'close']);
});
