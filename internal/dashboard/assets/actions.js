// Force, release and reset: the buttons, and the dialog that confirms them.
import { force, Problem, release, reset } from './api.js';
import { byId, el } from './dom.js';
import { sentence } from './format.js';
import { savedActor } from './storage.js';

const ACTIONS = {
  release: {
    label: 'Release',
    offered: (breaker) => breaker.override,
    effect: (breaker) => `The override ends. ${afterRelease(breaker)}`,
    send: release,
  },
  'force-open': {
    label: 'Force open',
    expires: true,
    dangerous: true,
    offered: () => true,
    effect: () => 'Every instance will refuse every call to this dependency until the override expires or is released.',
    send: (name, body) => force(name, { ...body, state: 'open' }),
  },
  'force-closed': {
    label: 'Force closed',
    expires: true,
    dangerous: true,
    offered: () => true,
    effect: () => 'Every instance will send every call to this dependency, even if they all fail, until the override expires or is released.',
    send: (name, body) => force(name, { ...body, state: 'closed' }),
  },
  reset: {
    label: 'Reset',
    offered: (breaker) => !breaker.override,
    effect: ({ adaptive }) => (adaptive
      ? 'The breaker closes and admits every call at once. It admits fewer again if they fail.'
      : 'The breaker closes at once, with no probe and no ramp, and its window is emptied. The rules can open it again.'),
    send: reset,
  },
};

function afterRelease({ state, adaptive }) {
  if (adaptive) {
    return state === 'open'
      ? 'The breaker goes half-open: it admits a share of calls, and more while they succeed.'
      : 'The breaker stays closed, and admits fewer calls if they fail.';
  }
  return state === 'open'
    ? 'The breaker goes half-open, and closes once a probe succeeds.'
    : 'The breaker stays closed with an empty window, and the rules apply again.';
}

function obstacle({ status, connection }) {
  if (status.role !== 'operator') return `Token “${status.token}” has the ${status.role} role. Forcing, releasing and resetting need an operator's token.`;
  if (connection === 'stale') return 'Nothing can be changed while the store is down.';
  if (connection !== 'live') return 'Nothing can be changed while the service is out of reach.';
  return '';
}

// aria-disabled, unlike disabled, lets a button keep the focus through a fault.
export function actionBar(breaker, feed) {
  const why = obstacle(feed);
  const offered = Object.entries(ACTIONS).filter(([, action]) => action.offered(breaker));
  return el('footer', {},
    offered.map(([key, { label }]) => el('button', {
      'data-key': key, value: key, class: key === 'release' ? 'primary' : '', 'aria-disabled': why !== '', 'aria-describedby': 'obstacle',
    }, `${label}…`)),
    el('p', { id: 'obstacle', class: 'muted' }, why));
}

export class ActionDialog {
  #dialog = byId('action');
  #form = this.#dialog.querySelector('form');
  #confirm = byId('action-confirm');
  // What the open dialog would do. It is fixed on opening, so no refresh can change its target.
  #intent;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    byId('action-cancel').addEventListener('click', () => this.#dialog.close());
    window.addEventListener('hashchange', () => this.#dialog.close());
    this.#form.addEventListener('submit', (event) => {
      event.preventDefault();
      if (this.#confirm.ariaDisabled !== 'true') this.#submit(this.#intent);
    });
  }

  open(key, breaker, status) {
    const action = ACTIONS[key];
    const { override } = breaker;
    const { actor, duration } = this.#form.elements;
    this.#intent = { action, name: breaker.name };
    this.#form.reset();
    actor.value = savedActor.get();
    actor.placeholder = status.token ?? 'anonymous';
    duration.disabled = byId('expiry').hidden = !action.expires;
    byId('action-title').textContent = `${action.label}: ${breaker.name}`;
    const replaces = action.expires && override ? ` This replaces the override by ${override.actor}.` : '';
    byId('action-effect').textContent = action.effect(breaker) + replaces;
    byId('action-namespace').textContent = `in namespace ${breaker.namespace}`;
    byId('action-error').textContent = '';
    Object.assign(this.#confirm, { textContent: action.label, className: action.dangerous ? 'danger' : 'primary', ariaDisabled: 'false' });
    this.#dialog.showModal();
  }

  async #submit(intent) {
    const body = Object.fromEntries(new FormData(this.#form));
    savedActor.set(body.actor);
    this.#confirm.ariaDisabled = 'true';
    const failure = await intent.action.send(intent.name, body).then(() => '', explain);
    this.#onChange();
    // The dialog may since have been opened for something else.
    if (intent !== this.#intent) return;
    this.#confirm.ariaDisabled = 'false';
    byId('action-error').textContent = failure;
    if (!failure) this.#dialog.close();
    else if (!this.#dialog.open) this.#dialog.showModal();
  }
}

function explain(error) {
  return error instanceof Problem ? sentence(error.message) : 'The service did not answer. The change may have been made, and is safe to repeat.';
}
