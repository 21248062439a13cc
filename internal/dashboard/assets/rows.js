// The list's table, a row for each breaker.
import { el } from './dom.js';
import { healthBadge, shadowMark } from './health.js';
import { linkTo } from './route.js';
import { upcomingOf } from './standing.js';
import { since, stateMark } from './story.js';

export function breakerTable(breakers, route, elapsed) {
  return el('div', { class: 'card table' },
    el('div', { class: 'row heading', 'aria-hidden': true }, ['Health', 'Breaker', 'Calls', 'Why', 'Next'].map((text) => el('span', {}, text))),
    el('ol', {}, breakers.map((breaker) => row(breaker, route, elapsed))));
}

const cell = (kind, brief, note) => el('div', { class: kind, 'data-key': kind }, brief && el('span', {}, brief), note && [' ', el('small', {}, note)]);

function row(breaker, route, elapsed) {
  const { calls, why, trend, next } = breaker.health_answers;
  const [upcoming] = upcomingOf(breaker, elapsed);
  return el('li', { class: `row ${breaker.health}`, 'data-key': breaker.name },
    el('div', { class: 'marks' }, healthBadge(breaker), stateMark(breaker), shadowMark(breaker)),
    el('a', { href: linkTo({ ...route, at: '', breaker: breaker.name }) }, breaker.name),
    cell('calls', calls, since(breaker, elapsed)?.brief), cell('why', why, trend), cell('next', next),
    upcoming && el('p', { class: 'upcoming', 'data-key': 'upcoming' }, upcoming.brief));
}
