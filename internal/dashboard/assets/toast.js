// A message at the foot of the window, which stays across pages until it is dismissed.
import { byId, el, patch } from './dom.js';

const toast = byId('toast');
toast.addEventListener('click', ({ target }) => target.matches('button') && announce(''));

export function announce(text, tone = '') {
  patch(toast, text && el('div', { class: `card ${tone}` }, el('p', {}, text), el('button', {}, 'Dismiss')));
}
