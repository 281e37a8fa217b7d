import { h } from './dom.js';
import { count, plural, readable, usd } from './format.js';
import { jobLink, quiet } from './parts.js';

const FOLD_AT_CHARACTERS = 2000;
const PREVIEW_CHARACTERS = 200;
const SPEAKERS = {
  system: 'Instructions',
  developer: 'Instructions',
  user: 'Prompt',
  assistant: 'Assistant',
  tool: 'Tool result',
};

export function transcript(opening, steps) {
  const outcomes = toolOutcomes(steps);
  const given = opening.map((message, i) => entry(`opening-${i}`, SPEAKERS[message.role], null, said(message)));
  return h(
    'ol',
    { class: 'transcript' },
    given,
    steps.map((step, i) => stepEntry(step, `step-${i}`, outcomes)),
  );
}

/** By call: its result, its failed tries and its sub-agent. An id may come again after a retry, and then means the later call. */
function toolOutcomes(steps) {
  const outcomes = new Map();
  const byId = new Map();
  for (const step of steps) {
    for (const call of step.message?.tool_calls ?? []) {
      outcomes.set(call, {});
      byId.set(call.id, outcomes.get(call));
    }
    const outcome = byId.get(step.tool_call_id);
    if (outcome && step.type === 'tool.result') outcome.result = step;
    if (outcome && step.type === 'tool.failed') outcome.failures = [...(outcome.failures ?? []), step];
    if (outcome && step.type === 'tool.delegated') outcome.subAgentId = step.job_id;
  }
  return outcomes;
}

function stepEntry(step, key, outcomes) {
  const note = (label, text) => entry(key, quiet(label), null, h('p', { class: 'quiet' }, text));
  switch (step.type) {
    case 'model.reply':
      if (step.reused_from) return entry(key, 'Reused', jobLink(step.reused_from, 'Its source'), said(step.message));
      return entry(key, `Turn ${step.turn}`, bill(step), said(step.message, outcomes));
    case 'model.cut':
      return entry(
        key,
        'Cut reply',
        bill(step),
        quiet(`Cut at Stipend's own cap of ${plural(step.cap, 'token')}. It is paid for, but is no turn.`),
      );
    case 'model.context_full':
      return entry(
        key,
        'Context full',
        bill(step),
        quiet('The input did not fit the model. It is paid for, but is no turn.'),
      );
    case 'context.trimmed':
      return note('Trimmed', `From here on, the model no longer sees ${plural(step.results, 'old tool result')}.`);
    case 'model.switched':
      return note('Next model', `${step.model} takes over. ${step.detail}`);
    case 'prompt':
      return entry(key, 'Stipend', null, prose(step.content));
    case 'job.continued':
      if (step.afresh) return note('Retried', 'The job starts afresh. The model does not see the turns above.');
      return step.prompt
        ? entry(key, 'Prompt', null, prose(step.prompt))
        : note('Continued', 'A new invocation begins.');
    case 'job.paused':
      return note('Paused', step.detail);
    case 'job.finished':
      return note('Ended', step.detail ?? step.stop_reason);
    default:
      return null;
  }
}

function entry(key, speaker, cost, body) {
  return h(
    'li',
    { key },
    h('div', { class: 'speaker' }, h('h3', {}, speaker), cost),
    h('div', { class: 'speech' }, body),
  );
}

function bill({ usage, cost_usd: cost }) {
  const cached = usage?.cached > 0 ? ` (${count(usage.cached)} cached)` : '';
  const tokens = usage ? `${count(usage.input)} in${cached}, ${count(usage.output)} out` : 'usage not reported';
  return [h('span', {}, usage || cost !== null ? usd(cost) : 'cost unknown'), h('small', {}, tokens)];
}

function said({ content, refusal, tool_calls: calls }, outcomes) {
  // Media is named and never loaded: its address is somebody else's text.
  const text = Array.isArray(content)
    ? content.map((part) => part.text ?? `[${part.type}]`).join('\n')
    : content || refusal;
  return [text && prose(String(text)), (calls ?? []).map((call) => toolCall(call, outcomes?.get(call)))];
}

function prose(text) {
  const whole = h('p', { class: 'prose' }, readable(text));
  if (text.length < FOLD_AT_CHARACTERS) return whole;
  const summary = h('summary', {}, quiet(plural(text.length, 'character')), preview(text));
  return h('details', {}, summary, whole);
}

function toolCall({ function: tool }, { result, failures = [], subAgentId } = {}) {
  // A failure that became the result is shown as that.
  const untold = result?.is_error ? failures.slice(0, -1) : failures;
  const part = (label, text) => [h('h4', {}, label), h('pre', {}, readable(text))];
  return h(
    'div',
    { class: 'call' },
    h(
      'details',
      {},
      h(
        'summary',
        {},
        h('strong', {}, tool.name),
        result?.is_error && h('span', { class: 'status failed' }, 'error'),
        untold.length > 0 && h('span', { class: 'status waiting' }, plural(untold.length, 'failed attempt')),
        result?.cost_usd > 0 && quiet(usd(result.cost_usd)),
        h('code', {}, tool.arguments.slice(0, PREVIEW_CHARACTERS)),
        result && preview(result.content),
      ),
      part('Arguments', tool.arguments),
      untold.length > 0 && part('Last failure, which the model has not been told of', untold.at(-1).content),
      result && part('Result', result.content),
    ),
    subAgentId && jobLink(subAgentId, 'Open the sub-agent’s job'),
  );
}

function preview(text) {
  return h('span', { class: 'preview' }, text.slice(0, PREVIEW_CHARACTERS));
}
