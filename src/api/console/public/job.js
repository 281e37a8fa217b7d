import { dialogButton } from './actions.js';
import { get } from './api.js';
import { h } from './dom.js';
import { amount, count, plural, readable, words } from './format.js';
import { budgetBar, figures, heading, jobLink, ofBudget, section, when } from './parts.js';
import { transcript } from './transcript.js';

export function jobView(id) {
  let opening = [];
  const steps = [];
  let drawn;

  async function readNewSteps() {
    for (let page = { has_more: true }; page.has_more; ) {
      const from = steps.length;
      page = await get(`console/jobs/${id}/steps`, { from });
      opening = page.opening ?? opening;
      // Two updates may overlap, and each step has one place.
      steps.splice(from, page.steps.length, ...page.steps);
    }
  }

  return async () => {
    const job = await get(`v1/jobs/${id}`);
    await readNewSteps();
    // A transcript can run to megabytes, so it is described again only when it has grown.
    if (drawn?.length !== steps.length) drawn = { length: steps.length, transcript: transcript(opening, steps) };
    const name = job.custom_id || job.id;
    return {
      title: name,
      content: [
        heading({
          trail: [
            job.batch_id && h('a', { href: `#/batches/${job.batch_id}` }, 'Batch'),
            job.parent_id && jobLink(job.parent_id, 'Parent job'),
            job.parent_id ? 'Sub-agent' : 'Job',
          ],
          name,
          work: job,
          facts: [job.status === 'stopped' && job.stop_reason, job.model, ['submitted ', when(job.created_at)]],
          buttons: job.stop_reason === null && cancelButton(id),
        }),
        jobFigures(job),
        job.pending_tool_calls.length > 0 && pendingCalls(job),
        section('Transcript', {}, drawn.transcript),
      ],
    };
  };
}

function jobFigures(job) {
  const { usage } = job;
  const limits = Object.entries(job.limits).map(([name, limit]) => `${count(limit)} ${words(name)}`);
  return figures(
    [
      'Spent',
      amount(job.spent),
      job.budget ? ofBudget(job) : 'with no budget of its own',
      usage.unconfirmed_calls > 0 && `; unconfirmed calls: ${count(usage.unconfirmed_calls)}`,
      budgetBar(job),
    ],
    ['Turns', count(usage.turns), `limits: ${limits.join(', ') || 'none'}`],
    ['Tokens', count(usage.total_tokens), `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`],
    ['Tool calls', count(usage.tool_calls), plural(usage.tool_errors, 'error')],
  );
}

function pendingCalls({ id, pending_tool_calls: calls }) {
  const item = ({ id: key, function: tool }) =>
    h(
      'li',
      { key },
      h('p', {}, h('strong', {}, tool.name), ' ', h('code', {}, key)),
      h('pre', {}, readable(tool.arguments)),
    );
  return section(
    'Pending calls',
    {},
    h(
      'p',
      { class: 'quiet' },
      'The job goes on once these are answered at ',
      h('code', {}, `POST /v1/jobs/${id}/tool_results`),
      '.',
    ),
    h('ul', { class: 'pending' }, calls.map(item)),
  );
}

function cancelButton(id) {
  return dialogButton({
    label: 'Cancel job',
    kind: 'danger',
    title: 'Cancel this job?',
    text: 'This ends the job and its sub-agents. A priced call in flight is left to end, and is paid for.',
    confirm: 'Cancel job',
    dismiss: 'Keep it',
    path: `v1/jobs/${id}/cancel`,
    said: 'The job is cancelled.',
  });
}
