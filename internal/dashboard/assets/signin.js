// Signing in and out. The token stays in this tab, and is sent only as a header.
import { byId, patch } from './dom.js';
import { sentence } from './format.js';
import { savedToken } from './storage.js';

export class SignIn {
  #form = byId('sign-in');

  constructor(onChange) {
    const use = (token) => {
      savedToken.set(token);
      this.#form.reset();
      onChange();
    };
    this.#form.addEventListener('submit', (event) => {
      event.preventDefault();
      use(this.#form.elements.token.value.trim());
    });
    byId('sign-out').addEventListener('click', () => use(''));
  }

  render({ connection, status, error }) {
    const needed = connection === 'signed-out';
    const appearing = needed && this.#form.hidden;
    this.#form.hidden = !needed;
    byId('sign-out').hidden = !status?.token;
    patch(byId('sign-in-error'), needed && savedToken.get() && error && `${sentence(error.message)}.`);
    if (appearing) this.#form.elements.token.focus();
  }
}
