// Light or dark: the system's choice, until the reader makes another.
import { byId } from './dom.js';
import { savedTheme } from './storage.js';

const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
const system = () => (systemIsDark.matches ? 'dark' : 'light');
const current = () => savedTheme.get() || system();
const opposite = () => (current() === 'dark' ? 'light' : 'dark');

function apply() {
  document.documentElement.dataset.theme = current();
  Object.assign(byId('theme'), { textContent: opposite() === 'dark' ? 'Dark' : 'Light', ariaLabel: `Switch to the ${opposite()} theme` });
  document.dispatchEvent(new Event('themechange'));
}

export function startTheme() {
  byId('theme').addEventListener('click', () => {
    // Choosing what the system has goes back to following it.
    savedTheme.set(opposite() === system() ? '' : opposite());
    apply();
  });
  systemIsDark.addEventListener('change', apply);
  apply();
}
