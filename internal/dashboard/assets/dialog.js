// The dialog that confirms an operator's action, and sends it.
import { Problem, ProxyRefusal } from './api.js';
import { byId, patch } from './dom.js';
import { sentence, ZONE } from './format.js';
import { savedActor } from './storage.js';
import { announce } from './toast.js';

const TYPING_PAUSE_MS = 150;
const DOUBLE_CLICK_MS = 500;
// What the form calls the fields that the service names in its refusals.
const LABELS = { match: 'Pattern', starts_at: 'Start', reason: 'Reason', actor: 'Your name' };

export class ActionDialog {
  #dialog = byId('action');
  #form = this.#dialog.querySelector('form');
  #confirm = byId('action-confirm');
  // What the open dialog would do. It is fixed on opening, so no refresh can change its target.
  #intent;
  #feed;
  #typing;

  constructor(feed) {
    this.#feed = feed;
    this.#form.addEventListener('input', () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#dialog.open && this.#preview(this.#intent), TYPING_PAUSE_MS);
    });
    byId('action-cancel').addEventListener('click', () => this.close());
    window.addEventListener('hashchange', () => this.close());
    this.#dialog.addEventListener('close', () => this.#closed());
    this.#form.addEventListener('submit', (event) => {
      event.preventDefault();
      if (!this.#intent.inFlight && !this.#intent.outdated) this.#submit(this.#intent);
    });
  }

  // subject is a breaker, or a standing override, as the operator sees it now. The service refuses if a breaker has changed since.
  open(action, subject) {
    const { status } = this.#feed;
    const { actor, duration } = this.#form.elements;
    this.#intent = { action, subject, title: [action.label, subject.name ?? subject.match].filter(Boolean).join(': '), inFlight: false, outdated: false };
    this.#form.reset();
    actor.value = savedActor.get();
    actor.placeholder = status.token ?? 'anonymous';
    duration.disabled = byId('expiry').hidden = !action.expires;
    byId('schedule').disabled = byId('schedule').hidden = !action.schedules;
    byId('zone').textContent = ZONE;
    byId('action-title').textContent = this.#intent.title;
    byId('action-preview').textContent = '';
    byId('action-namespace').textContent = `in namespace ${status.namespace}`;
    this.#confirm.className = action.dangerous ? 'danger' : 'primary';
    this.#showProgress('');
    this.#dialog.showModal();
    this.render();
  }

  render() {
    if (this.#dialog.open) patch(byId('action-effect'), this.#intent.action.effect(this.#intent.subject, this.#feed));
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
    const { action, asked, inFlight, outdated } = this.#intent;
    patch(this.#confirm, asked?.question ?? action.label);
    this.#confirm.ariaDisabled = String(inFlight || outdated);
    byId('action-cancel').textContent = inFlight || outdated ? 'Close' : 'Cancel';
    byId('action-progress').textContent = inFlight ? 'Sent. Closing this does not take it back.' : '';
    byId('action-error').textContent = failure;
  }

  get #fields() {
    return Object.fromEntries(new FormData(this.#form));
  }

  // Shows what the form would do. It resolves to null if the form has changed or closed meanwhile.
  async #preview(intent) {
    if (!intent.action.preview) return {};
    const form = JSON.stringify(this.#fields);
    const preview = await intent.action.preview(this.#fields, this.#feed);
    if (intent !== this.#intent || !this.#dialog.open || form !== JSON.stringify(this.#fields)) return null;
    if (intent.asked?.form !== form) intent.asked = null;
    byId('action-preview').textContent = preview.text ?? '';
    if (!intent.asked) this.#showProgress(preview.mistake ?? '');
    return { ...preview, form };
  }

  async #submit(intent) {
    clearTimeout(this.#typing);
    // Only a press that follows the question answers it, so a double click does not.
    const answered = intent.asked && performance.now() - intent.asked.at > DOUBLE_CLICK_MS;
    const preview = await this.#preview(intent);
    if (!preview || preview.mistake || intent.inFlight) return;
    if (preview.question && !(answered && intent.asked)) {
      intent.asked ??= { ...preview, at: performance.now() };
      this.#showProgress(`Nothing is set yet. ${preview.text}`);
      this.#confirm.scrollIntoView({ block: 'nearest' });
      return;
    }
    const body = this.#fields;
    let done = '';
    savedActor.set(body.actor);
    intent.inFlight = true;
    this.#showProgress('');
    const failure = await intent.action.send(intent.subject, body).then((reply) => {
      intent.outdated = Boolean(reply.unchanged);
      done = intent.action.done?.(reply) ?? '';
      return reply.unchanged ? `It was already over${reply.ended ? `: ${reply.ended.actor} ended it` : ''}. Nothing was changed.` : '';
    }, (error) => {
      intent.outdated = error.status === 412;
      return explain(error);
    });
    intent.inFlight = false;
    this.#feed.refresh();
    // The dialog may since have been closed, or opened for something else.
    if (intent !== this.#intent || !this.#dialog.open) announce(`“${intent.title}”${failure ? `: ${failure}` : ' is done.'}`, failure && 'error');
    else if (failure) this.#showProgress(failure);
    else {
      this.close();
      if (done) announce(done);
    }
  }
}

function explain(error) {
  if (error.status === 503 && !error.message.includes('takes no writes')) {
    return 'breakerd’s store did not answer. The change may have been made, and is safe to repeat.';
  }
  // The service's advice on a time is about forms of writing it that this field does not have.
  if (error instanceof Problem) return sentence(error.message.replace(/^(starts_at.*); give .*/, '$1').replace(/^\w+/, (field) => LABELS[field] ?? field));
  if (error instanceof ProxyRefusal) return 'A proxy refused the request, so nothing was changed. Reload the page to sign in to it.';
  return 'The service did not answer. The change may have been made, and is safe to repeat.';
}
