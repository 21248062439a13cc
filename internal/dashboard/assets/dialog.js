// The dialog that confirms an operator's action, and sends it.
import { Problem, ProxyRefusal } from './api.js';
import { byId } from './dom.js';
import { sentence } from './format.js';
import { savedActor } from './storage.js';
import { announce } from './toast.js';

export class ActionDialog {
  #dialog = byId('action');
  #form = this.#dialog.querySelector('form');
  #confirm = byId('action-confirm');
  // What the open dialog would do. It is fixed on opening, so no refresh can change its target.
  #intent;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    byId('action-cancel').addEventListener('click', () => this.close());
    window.addEventListener('hashchange', () => this.close());
    this.#dialog.addEventListener('close', () => this.#closed());
    this.#form.addEventListener('submit', (event) => {
      event.preventDefault();
      if (!this.#intent.inFlight) this.#submit(this.#intent);
    });
  }

  open(action, breaker, status) {
    const { override } = breaker;
    const { actor, duration } = this.#form.elements;
    this.#intent = { action, name: breaker.name, title: `${action.label}: ${breaker.name}`, inFlight: false };
    this.#form.reset();
    actor.value = savedActor.get();
    actor.placeholder = status.token ?? 'anonymous';
    duration.disabled = byId('expiry').hidden = !action.expires;
    byId('action-title').textContent = this.#intent.title;
    const replaces = action.expires && override ? ` This replaces the override by ${override.actor}.` : '';
    byId('action-effect').textContent = action.effect(breaker) + replaces;
    byId('action-namespace').textContent = `in namespace ${breaker.namespace}`;
    Object.assign(this.#confirm, { textContent: action.label, className: action.dangerous ? 'danger' : 'primary' });
    this.#showProgress('');
    this.#dialog.showModal();
  }

  close() {
    this.#dialog.close();
  }

  #closed() {
    if (this.#dialog.open) return;
    if (this.#intent.inFlight) announce(`“${this.#intent.title}” was sent, and cannot be cancelled. Waiting for the answer…`);
    // The button that opened the dialog may have gone meanwhile.
    if (!byId('main').contains(document.activeElement)) byId('overview').querySelector('button')?.focus();
  }

  #showProgress(failure) {
    const { inFlight } = this.#intent;
    this.#confirm.ariaDisabled = String(inFlight);
    byId('action-cancel').textContent = inFlight ? 'Close' : 'Cancel';
    byId('action-progress').textContent = inFlight ? 'Sent. Closing this does not take it back.' : '';
    byId('action-error').textContent = failure;
  }

  async #submit(intent) {
    const body = Object.fromEntries(new FormData(this.#form));
    savedActor.set(body.actor);
    intent.inFlight = true;
    this.#showProgress('');
    const failure = await intent.action.send(intent.name, body).then(() => '', explain);
    intent.inFlight = false;
    this.#onChange();
    // The dialog may since have been closed, or opened for something else.
    if (intent !== this.#intent || !this.#dialog.open) announce(`“${intent.title}”${failure ? `: ${failure}` : ' is done.'}`, failure && 'error');
    else if (failure) this.#showProgress(failure);
    else this.close();
  }
}

function explain(error) {
  if (error instanceof Problem) return sentence(error.message);
  if (error instanceof ProxyRefusal) return 'A proxy refused the request, so nothing was changed. Reload the page to sign in to it.';
  return 'The service did not answer. The change may have been made, and is safe to repeat.';
}
