// Text that is meant to be pasted elsewhere, with a button that copies it.
import { byId, el } from './dom.js';

export const copyable = (label, text) =>
  el('div', { class: 'copyable' }, el('pre', {}, text), el('button', { class: 'copy' }, label));

export function startCopying(announce) {
  byId('main').addEventListener('click', async ({ target }) => {
    if (!target.matches('button.copy')) return;
    const block = target.previousElementSibling;
    try {
      await navigator.clipboard.writeText(block.textContent);
      announce('Copied.', 'brief');
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(block);
      announce('The text is selected. Copy it with the keyboard or the menu.');
    }
  });
}
