// A breaker's history, newest first.
import { el } from './dom.js';
import { moment, sentence } from './format.js';
import { shadowMark } from './health.js';
import { STATE_WORDS, tokenNote } from './story.js';

export function historyOf(own, deleted, now) {
  const events = deleted && !own.some(({ cause }) => cause === deleted.cause) ? [...own, deleted] : own;
  return [
    el('h2', {}, 'History'),
    events.length > 0
      ? el('ol', { tabindex: 0, 'aria-label': 'Events, newest first' }, events.map((event) => entry(event, now)))
      : el('p', { class: 'muted' }, 'Nothing has happened to this breaker yet.'),
  ];
}

function entry(event, now) {
  return el('li', { 'data-key': `${event.first_at ?? event.at} ${event.cause}` },
    el('time', { datetime: event.at, title: event.at }, moment(Date.parse(event.at), now)),
    el('span', { class: 'marks' }, outcome(event), shadowMark(event)),
    el('span', { class: 'summary' }, sentence(event.summary), tokenNote(event),
      event.first_at && el('small', {}, ` (the first at ${moment(Date.parse(event.first_at), now)})`)));
}

function outcome({ cause, to }) {
  if (cause.startsWith('policy_')) return el('span', { class: 'muted' }, 'Policy');
  if (cause === 'deleted') return el('span', { class: 'muted' }, 'Deleted');
  if (cause === 'forced') return el('span', { class: 'badge forced' }, `Forced ${to}`);
  return el('span', { class: `badge ${to}` }, STATE_WORDS[to]);
}
