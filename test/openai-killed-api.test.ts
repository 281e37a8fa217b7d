import { afterAll, expect, onTestFinished, test } from 'vitest';
import { calendarFrom } from './support/calendar.js';
import { gate } from './support/gate.js';
import { chatBody, openAiClient, refusalOf, startKeyedPool } from './support/openai-client.js';
import { until } from './support/until.js';

const pool = await startKeyedPool();
afterAll(() => pool.stop());

const ask = (more = {}, by = openAiClient(pool, 'main')) => by.chat.completions.create(chatBody('Hi', more));

/** Each call is answered with its number, once the gate that this returns is opened. */
function holdNumberedAnswers() {
  const answers = gate();
  pool.standIn.reset(async () => {
    const text = `Answer ${pool.standIn.callCount}`;
    await answers.opened;
    return { text };
  });
  return answers;
}

test('requests that repeat those of a killed API each take over one of its jobs', async () => {
  const answers = holdNumberedAnswers();
  const victim = await pool.add('api');
  const doomed = openAiClient(victim, 'main', { maxRetries: 0 });
  const lost = [refusalOf(ask({}, doomed)), refusalOf(ask({}, doomed))];
  await pool.standIn.waitForCalls(2);
  const whileItLives = ask();
  await pool.standIn.waitForCalls(3);
  await victim.stop('SIGKILL');
  await Promise.all(lost);
  await until(async () => (await pool.redis.client.pubsub('CHANNELS', '{stipend}:api:*')).length === 1);

  const unlike = [ask({}, openAiClient(pool, 'other')), ask({ temperature: 1 })];
  await pool.standIn.waitForCalls(5);
  const repeats = [ask(), ask(), ask()];
  await pool.standIn.waitForCalls(6);
  answers.open();
  const texts = async (requests) =>
    (await Promise.all(requests)).map(({ choices }) => choices[0].message.content).sort();
  expect(await texts(repeats)).toEqual(['Answer 1', 'Answer 2', 'Answer 6']);
  expect(await texts([whileItLives, ...unlike])).toEqual(['Answer 3', 'Answer 4', 'Answer 5']);
  expect(pool.standIn.callCount).toBe(6);
  await until(async () => (await pool.redis.client.keys('{stipend}:requests:*')).length === 0);
});

test('a job stays with a live API whose connection to Redis was just cut', async () => {
  const answers = holdNumberedAnswers();
  const other = await pool.add('api');
  onTestFinished(async () => void (await other.stop()));
  const first = ask({}, openAiClient(other, 'main'));
  await pool.standIn.waitForCalls(1);
  await pool.redis.client.client('KILL', 'TYPE', 'PUBSUB');
  const second = ask();
  await pool.standIn.waitForCalls(2);
  answers.open();
  const replies = await Promise.all([first, second]);
  expect(replies.map(({ choices }) => choices[0].message.content)).toEqual(['Answer 1', 'Answer 2']);
});

test.each([
  [0, 'Answer 1'],
  [121, 'Answer 2'],
])('%d s after the job of a killed API has ended, a repeat gets %s', async (seconds, content) => {
  const answers = gate();
  pool.standIn.reset(() => answers.opened.then(() => ({ text: `Answer ${pool.standIn.callCount}` })));
  const calendar = calendarFrom(new Date(Date.now() + seconds * 1000).toISOString());
  const [victim, later] = await Promise.all([pool.add('api'), pool.add('api', calendar.env)]);
  onTestFinished(async () => void (await later.stop()));
  const lost = refusalOf(ask({}, openAiClient(victim, 'main', { maxRetries: 0 })));
  await pool.standIn.waitForCalls(1);
  await Promise.all([victim.stop('SIGKILL'), lost]);
  answers.open();
  await until(async () => (await pool.get('/v1/jobs?limit=1')).body.data[0].status === 'completed');
  expect((await ask({}, openAiClient(later, 'main'))).choices[0].message.content).toBe(content);
});
