import { actionButton, dialogButton } from './actions.js';
import { h } from './dom.js';
import { amount, count, plural, usd } from './format.js';
import { endedCount } from './parts.js';

export function batchButtons(batch, pool) {
  if (batch.status === 'cancelled') return [];
  const path = `v1/batches/${batch.id}`;
  const isOpen = batch.status !== 'finished';
  const { failed } = batch.counts;
  return [
    // One key for both, so that the focus stays on the button as it turns from one into the other.
    batch.status === 'running' &&
      actionButton({
        key: 'flow',
        label: 'Pause',
        path: `${path}/pause`,
        said: 'The batch pauses at each job’s next turn.',
      }),
    batch.status === 'paused' &&
      actionButton({
        key: 'flow',
        label: 'Continue',
        path: `${path}/continue`,
        said: 'The batch was told to continue.',
      }),
    // The pool's pause hides whether a batch has one of its own, and the batch at fault must not start again with the rest.
    isOpen &&
      pool?.status === 'paused' &&
      actionButton({
        key: 'keep',
        label: 'Keep paused',
        path: `${path}/pause`,
        said: 'The batch stays paused when the pool continues.',
      }),
    isOpen && budgetButton(batch, path),
    failed > 0 &&
      actionButton({
        key: 'retry',
        label: `Retry ${count(failed)} failed`,
        path: `${path}/retry`,
        said: 'The failed jobs are queued again.',
      }),
    isOpen &&
      dialogButton({
        key: 'cancel',
        label: 'Cancel batch',
        kind: 'danger',
        title: 'Cancel this batch?',
        text: `This ends ${plural(batch.total - endedCount(batch), 'open job')} and cannot be undone. Results so far are kept.`,
        confirm: 'Cancel batch',
        dismiss: 'Keep it',
        path: `${path}/cancel`,
        said: 'The batch is cancelled.',
      }),
  ];
}

function budgetButton({ budget, spent, forecast_usd: forecast }, path) {
  // A new budget replaces the old one whole, so each unit that it has is asked for.
  const units = budget ? Object.keys(budget) : [spent.usd === null ? 'tokens' : 'usd'];
  const field = (unit) =>
    h(
      'label',
      {},
      `New total in ${unit === 'usd' ? 'dollars' : 'tokens'}`,
      h('input', { name: unit, type: 'number', step: unit === 'usd' ? 'any' : 1, required: '', value: budget?.[unit] }),
    );
  const outlook = forecast === null ? '' : `, and the forecast is ${usd(forecast)}`;
  return dialogButton({
    key: 'budget',
    label: budget ? 'Top up' : 'Set a budget',
    title: budget ? 'Top up the budget' : 'Set a budget',
    text: `The total includes the ${amount(spent)} spent so far${outlook}. Setting it also continues a paused batch.`,
    fields: units.map(field),
    confirm: 'Set budget',
    dismiss: 'Close',
    path: `${path}/continue`,
    bodyOf: (form) => ({ budget: Object.fromEntries(units.map((unit) => [unit, Number(form.get(unit))])) }),
    said: 'The budget is set.',
  });
}
