// A message at the foot of the window, which stays across pages until it is dismissed, unless it is only a brief one.
import { byId, el, patch } from './dom.js';

const BRIEF_MS = 3000;

let timer;
const toast = byId('toast');
toast.addEventListener('click', ({ target }) => target.matches('button') && announce(''));

export function announce(text, tone = '') {
  clearTimeout(timer);
  if (tone === 'brief') timer = setTimeout(() => announce(''), BRIEF_MS);
  patch(toast, text && el('div', { class: `card ${tone}` }, el('p', {}, text), el('button', {}, 'Dismiss')));
}
