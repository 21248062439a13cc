// Keeps the reader's place in the list through Back, a reload or a shared link.
import { currentRoute, linkTo, replaceRoute } from './route.js';
import { savedPlace } from './storage.js';

export class Place {
  #list;
  // What to return to once the rows have arrived, as { row, top }.
  #wanted = null;

  constructor(list) {
    this.#list = list;
    history.scrollRestoration = 'manual';
    list.addEventListener('click', ({ target }) => {
      const row = target.closest('a')?.closest('li.row');
      if (!row) return;
      replaceRoute({ at: row.dataset.key });
      this.#save();
    });
    window.addEventListener('pagehide', () => list.hidden || this.#wanted || this.#save());
  }

  // The address names the row, so that it can be shared. The exact scroll suits only this window.
  #save() {
    savedPlace.set(`${scrollY} ${linkTo(currentRoute())}`);
  }

  returnTo(route) {
    const [top, address] = savedPlace.get().split(' ');
    this.#wanted = { row: route.at, top: address === linkTo(route) ? Number(top) : null };
  }

  moveTo(row) {
    replaceRoute({ at: row });
    this.#wanted = { row, top: null };
  }

  // Call this once the rows that the address asks for are on the page.
  settle() {
    if (!this.#wanted) return;
    const { row, top } = this.#wanted;
    this.#wanted = null;
    if (top !== null) scrollTo(0, top);
    const link = this.#list.querySelector(`li.row[data-key="${CSS.escape(row)}"] a`);
    link?.focus({ preventScroll: true });
    // On a reload the reader may have scrolled away from the row on purpose.
    if (top === null) link?.scrollIntoView({ block: 'center' });
  }
}
