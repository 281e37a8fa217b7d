import { post } from './api.js';
import { h, patch } from './dom.js';

/** Tells the page that something was done (`said`) or refused (`error`). */
function report(detail) {
  dispatchEvent(new CustomEvent('acted', { detail }));
}

/** A button that posts to `path` at once. It stays enabled meanwhile, since a disabled one loses the focus. */
export function actionButton({ key, label, path, said, kind }) {
  async function onclick({ currentTarget: button, detail: clicks }) {
    // By the second half of a double click, Pause may have turned into Continue.
    if (button.ariaBusy || clicks > 1) return;
    button.ariaBusy = 'true';
    await post(path).then(
      () => report({ said }),
      (error) => report({ error: error.message }),
    );
    button.ariaBusy = null;
  }
  return h('button', { key, type: 'button', class: kind, onclick }, label);
}

/** A button that asks first. The dialog is drawn once, outside the live page, and shows a refusal in place. */
export function dialogButton({ key, label, kind, ...question }) {
  return h('button', { key, type: 'button', class: kind, onclick: () => ask(question, kind) }, label);
}

function ask({ title, text, fields, confirm, dismiss, path, bodyOf, said }, kind) {
  const dialog = document.createElement('dialog');
  dialog.setAttribute('aria-labelledby', 'question');
  dialog.setAttribute('aria-describedby', 'consequence');
  dialog.onclose = () => dialog.remove();

  async function onsubmit(event) {
    event.preventDefault();
    try {
      await post(path, bodyOf?.(new FormData(event.target)));
      dialog.close();
      report({ said });
    } catch (error) {
      dialog.querySelector('[role=alert]').textContent = error.message;
    }
  }

  patch(dialog, [
    h(
      'form',
      { onsubmit },
      h('h2', { id: 'question' }, title),
      h('p', { id: 'consequence' }, text),
      fields,
      h('p', { role: 'alert', class: 'refusal' }),
      h(
        'div',
        { class: 'buttons' },
        h('button', { type: 'button', onclick: () => dialog.close() }, dismiss),
        h('button', { class: kind === 'danger' ? 'danger solid' : 'solid' }, confirm),
      ),
    ),
  ]);
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector('input')?.select();
}
