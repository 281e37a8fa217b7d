import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { gate } from './support/gate.js';
import { never, startEndpoint, workOn } from './support/jobs.js';
import { startPool, takesTurns } from './support/pool.js';

const tool = await startEndpoint();
const pool = await startPool({
  workers: 1,
  env: { STIPEND_CONCURRENCY: '1' },
  config: {
    tools: {
      expert: { agent: 'expert' },
      hurried: { agent: 'expert', limits: { turns: 2 } },
      scarce: { agent: 'expert', max_concurrent: 2 },
      deeper: { agent: 'nested', max_concurrent: 1 },
      stranger: { agent: 'unpriced' },
      refund: { http: tool.url, approval: true },
    },
    agents: {
      expert: { tools: ['demo_lookup', 'refund'], max_output_tokens: 100 },
      nested: { tools: ['deeper'] },
      unpriced: { model: 'stand-in:unpriced' },
    },
  },
});
const { standIn } = pool;
const { run, start, runBatch, resume, answer, atRest, cancel, when } = workOn(pool);
afterEach(() => expect(standIn.rejections).toEqual([]));
afterAll(() => Promise.all([pool.stop(), tool.close()]));

/** The parent hands out `count` tasks at once, and answers with their results. Each of its turns costs $0.002. */
function delegates(name, count, subAgent) {
  const toolCalls = Array.from({ length: count }, (_, i) => ({ name, arguments: { task: `task ${i}` } }));
  standIn.reset((call) => {
    if (call.prompt.startsWith('task')) return subAgent(call);
    return {
      inputTokens: 500,
      outputTokens: 100,
      ...(call.turn === 1 ? { toolCalls } : { text: `[${call.toolResults}]` }),
    };
  });
  return { tools: [name], max_output_tokens: 100 };
}

async function childrenOf(job) {
  return (await pool.get('/v1/jobs?limit=100')).body.data.filter(({ parent_id }) => parent_id === job.id);
}

describe('in a pool of one slot', () => {
  test("a sub-agent spends its parent's money and none of its limits", async () => {
    const job = await run({ ...delegates('expert', 1, takesTurns(4)), limits: { turns: 2, total_tokens: 601 } });
    expect(JSON.parse(job.output)).toEqual([{ stop_reason: 'end_turn', output: 'Answer to task 0' }]);
    expect(job.usage).toMatchObject({ turns: 2, total_tokens: standIn.billTokens, cost_usd: 0.012 });
    const [child] = await childrenOf(job);
    expect(child.usage).toMatchObject({ turns: 4, cost_usd: 0.008 });
    expect((await pool.post(`/v1/jobs/${child.id}/continue`, { prompt: 'More.' })).status).toBe(409);
  });

  test('each delegation has its own limits, and the parent is told of a stop or a failure', async () => {
    const subAgent = (call) => (call.prompt === 'task 2' ? { status: 400 } : takesTurns(9)(call));
    const job = await run(delegates('hurried', 3, subAgent));
    expect(JSON.parse(job.output).map((result) => result.stop_reason)).toEqual(['limit_turns', 'limit_turns', 'error']);
    expect(job.usage).toMatchObject({ tool_errors: 1, cost_usd: 0.012 });
  });

  test('nesting ends at a depth of five, even under max_concurrent: 1', async () => {
    standIn.reset(({ turn, prompt, toolResults }) =>
      turn === 1 ? { toolCalls: [{ name: 'deeper', arguments: { task: `${prompt}>` } }] } : { text: toolResults[0] },
    );
    expect((await run({ agent: 'nested', prompt: '>' })).output).toContain('at most 5 deep');
    expect(standIn.callCount).toBe(12);
  });

  test('a parent shows the calls that its sub-agents wait for, and takes the answers', async () => {
    const subAgent = (call) =>
      call.turn === 1 ? { toolCalls: [{ name: 'refund', id: 'r' }] } : { text: call.toolResults[0] };
    const started = await start(delegates('scarce', 3, subAgent));
    const job = await when(started, ({ pending_tool_calls }) => pending_tool_calls.length === 3);
    expect(job.status).toBe('waiting');
    await answer(job, ...job.pending_tool_calls.map(({ id }, i) => ({ tool_call_id: id, approve: i === 0 })));
    const { output } = await when(job, ({ status }) => status === 'completed');
    expect(output.match(/found|denied/g).sort()).toEqual(['denied', 'denied', 'found']);
    expect(tool.requests).toHaveLength(1);
  });

  test("a parent pauses with its sub-agent when the batch's budget runs out", async () => {
    const defaults = delegates('expert', 1, takesTurns(10));
    const batch = await runBatch(1, { defaults, budget: { usd: 0.012 } });
    expect(batch).toMatchObject({ status: 'paused', counts: { paused: 1 }, detail: expect.stringContaining('budget') });
    expect(standIn.billUsd).toBeLessThanOrEqual(0.012);
    expect(await resume(batch, { budget: { usd: 1 } })).toMatchObject({
      counts: { completed: 1 },
      spent: { usd: 0.024 },
    });
    expect(standIn.callCount).toBe(12);
  });

  test('a budget in dollars over a sub-agent with no price is refused', async () => {
    const { status, body } = await pool.post('/v1/jobs', { prompt: 'Go.', tools: ['stranger'], budget: { usd: 1 } });
    expect([status, body.error.message]).toEqual([400, expect.stringContaining('stand-in:unpriced')]);
  });
});

describe('in a larger pool', () => {
  let [worker] = pool.workers;
  const addWorker = async () => {
    worker = await pool.add('worker', { STIPEND_CONCURRENCY: '20' });
  };

  test("parallel sub-agents stay inside their parent's budget, and each call counts once", async () => {
    await Promise.all([worker.stop(), addWorker()]);
    const job = await run({ ...delegates('expert', 8, takesTurns(99, { delayMs: 20 })), budget: { usd: 0.06 } });
    expect(job).toMatchObject({
      stop_reason: 'limit_budget',
      spent: { usd: standIn.billUsd, tokens: standIn.billTokens },
    });
    expect(standIn.peakInFlight).toBeGreaterThan(1);
    expect(standIn.billUsd).toBeGreaterThan(0.05);
    expect(standIn.billUsd).toBeLessThanOrEqual(0.06);
    expect((await childrenOf(job)).map((child) => child.stop_reason)).toEqual(Array(8).fill('limit_budget'));
  });

  test('max_concurrent covers the whole run of a sub-agent', async () => {
    const atWork = new Set();
    let peak = 0;
    const job = await run(
      delegates('scarce', 6, (call) => {
        peak = Math.max(peak, atWork.add(call.prompt).size);
        if (call.turn === 3) atWork.delete(call.prompt);
        return takesTurns(3, { delayMs: 30 })(call);
      }),
    );
    expect(JSON.parse(job.output)).toHaveLength(6);
    expect(peak).toBe(2);
  });

  test('cancelling the parent ends its sub-agents, frees their places, and books their last calls', async () => {
    const late = gate();
    const job = await start(delegates('scarce', 3, (call) => late.opened.then(() => takesTurns(9)(call))));
    await standIn.waitForCalls(3);
    await when(job, ({ status }) => status === 'running');
    expect(await cancel(job)).toMatchObject({ status: 'cancelled', spent: { usd: 0.002 } });
    expect((await childrenOf(job)).map((child) => child.status)).toEqual(Array(3).fill('cancelled'));
    expect((await run(delegates('scarce', 2, takesTurns(1)))).status).toBe('completed');
    late.open();
    expect((await when(job, ({ held }) => held.usd === 0)).spent).toMatchObject({ usd: 0.006, unconfirmed_usd: 0 });
  });

  test('after kill -9 the same sub-agents go on, with their counters', async () => {
    let killed = false;
    const job = await start(
      delegates('hurried', 3, (call) => (call.turn === 2 && !killed ? never : takesTurns(9)(call))),
    );
    await standIn.waitForCalls(7);
    await worker.stop('SIGKILL');
    killed = true;
    await addWorker();

    const done = await atRest(job);
    expect(done).toMatchObject({ status: 'completed', usage: { cost_usd: 0.016, unconfirmed_calls: 3 } });
    expect(done.spent.usd).toBeGreaterThanOrEqual(standIn.billUsd);
    expect((await childrenOf(job)).map((child) => child.detail)).toEqual(Array(3).fill('Used 2 of 2 turns.'));
    expect(standIn.callCount).toBe(11);
  });
});
