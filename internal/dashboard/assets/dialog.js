// The dialog that confirms an operator's action, and sends it.
import { Problem, ProxyRefusal } from './api.js';
import { byId } from './dom.js';
import { sentence, ZONE } from './format.js';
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
      if (!this.#intent.inFlight && !this.#intent.outdated) this.#submit(this.#intent);
    });
  }

  // subject is a breaker, or a standing override, as the operator sees it now. The service refuses if a breaker has changed since.
  open(action, subject, status) {
    const { actor, duration } = this.#form.elements;
    this.#intent = { action, subject, title: [action.label, subject.name ?? subject.match].filter(Boolean).join(': '), inFlight: false, outdated: false };
    this.#form.reset();
    actor.value = savedActor.get();
    actor.placeholder = status.token ?? 'anonymous';
    duration.disabled = byId('expiry').hidden = !action.expires;
    byId('schedule').disabled = byId('schedule').hidden = !action.schedules;
    byId('zone').textContent = ZONE;
    byId('action-title').textContent = this.#intent.title;
    byId('action-effect').textContent = action.effect(subject);
    byId('action-namespace').textContent = `in namespace ${status.namespace}`;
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
    if (!byId('main').contains(document.activeElement)) [...byId('main').querySelectorAll('button')].find((button) => button.checkVisibility())?.focus();
  }

  #showProgress(failure) {
    const { inFlight, outdated } = this.#intent;
    this.#confirm.ariaDisabled = String(inFlight || outdated);
    byId('action-cancel').textContent = inFlight || outdated ? 'Close' : 'Cancel';
    byId('action-progress').textContent = inFlight ? 'Sent. Closing this does not take it back.' : '';
    byId('action-error').textContent = failure;
  }

  async #submit(intent) {
    const body = Object.fromEntries(new FormData(this.#form));
    savedActor.set(body.actor);
    intent.inFlight = true;
    this.#showProgress('');
    const failure = await intent.action.send(intent.subject, body).then((reply) => {
      intent.outdated = Boolean(reply.unchanged);
      return reply.unchanged ? `It was already over${reply.ended ? `: ${reply.ended.actor} ended it` : ''}. Nothing was changed.` : '';
    }, (error) => {
      intent.outdated = error.status === 412;
      return explain(error);
    });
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
