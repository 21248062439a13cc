// Signing in and out. The token stays in this tab, and is sent only as a header.
import { byId, patch } from './dom.js';
import { sentence } from './format.js';
import { savedActor, savedToken } from './storage.js';

export class SignIn {
  #form = byId('sign-in');

  constructor({ onSignIn, onSignOut }) {
    const use = (token) => {
      savedToken.set(token);
      savedActor.set('');
      this.#form.reset();
    };
    this.#form.addEventListener('submit', (event) => {
      event.preventDefault();
      use(this.#form.elements.token.value.trim());
      onSignIn();
    });
    byId('sign-out').addEventListener('click', () => {
      use('');
      onSignOut();
    });
  }

  render({ connection, status, error }) {
    const needed = connection === 'signed-out';
    const appearing = needed && this.#form.hidden;
    this.#form.hidden = !needed;
    byId('sign-out').hidden = needed || !(status ? status.token : savedToken.get());
    patch(byId('sign-in-error'), needed && savedToken.get() && error && `${sentence(error.message)}.`);
    if (appearing) this.#form.elements.token.focus();
  }
}
