// The panel that stands in for a page's content when there is none.
import { Problem } from './api.js';
import { el } from './dom.js';
import { sentence } from './format.js';

export const notice = (title, text, ...more) =>
  el('div', { class: 'notice', 'data-key': 'notice' }, el('h2', {}, title), el('p', {}, text), more);

// Says why the feed has no data. missing is the title for a 404.
export function placeholder({ error, connection }, missing = 'Nothing to show', ...more) {
  if (error instanceof Problem && connection === 'live') return notice(error.status === 404 ? missing : 'Nothing to show', sentence(error.message), more);
  return notice(error || connection === 'stale' ? 'Nothing to show' : 'Loading…');
}
