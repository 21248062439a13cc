// The list's table, a row for each breaker.
import { el } from './dom.js';
import { healthBadge, shadowMark } from './health.js';
import { linkTo } from './route.js';
import { upcomingOf } from './standing.js';
import { extent, isClosedButUnwell, stateMark, story } from './story.js';

export function breakerTable(breakers, route, elapsed) {
  return el('div', { class: 'card table' },
    el('div', { class: 'row heading', 'aria-hidden': true }, ['Health', 'Breaker', 'Since', 'Why', 'Next'].map((text) => el('span', {}, text))),
    el('ol', {}, breakers.map((breaker) => row(breaker, route, elapsed))));
}

const cell = (kind, { brief, note }) => el('div', { class: kind, 'data-key': kind }, el('span', {}, brief), ' ', el('small', {}, note));

function row(breaker, route, elapsed) {
  const { since, why, next } = story(breaker, elapsed);
  const [upcoming] = upcomingOf(breaker, elapsed);
  return el('li', { class: `row ${breaker.health}`, 'data-key': breaker.name },
    el('div', { class: 'marks' }, healthBadge(breaker), stateMark(breaker), shadowMark(breaker)),
    el('a', { href: linkTo({ ...route, at: '', breaker: breaker.name }) }, breaker.name),
    cell('since', since),
    isClosedButUnwell(breaker)
      ? cell('explanation', { brief: breaker.health_summary, note: `Across the fleet: ${extent(breaker)}` })
      : [cell('why', why), cell('next', next)],
    upcoming && el('p', { class: 'upcoming', 'data-key': 'upcoming' }, upcoming.brief));
}
