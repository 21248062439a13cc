// The incidents of every breaker, newest first.
import { listIncidents } from './api.js';
import { byId, el, patch } from './dom.js';
import { dated, duration, number } from './format.js';
import { healthBadge, shadowMark, topKinds } from './health.js';
import { notice, placeholder } from './notice.js';
import { linkTo } from './route.js';

const PAGE_ROWS = 50;

export const lasted = (incident) => `${incident.ended_at ? 'Lasted' : 'Ongoing for'} ${duration(incident.duration_ms)}`;

export const losses = ({ failed, refused, would_refuse: wouldRefuse, hanging_calls: hanging }) => [
  `${number(failed)} failed`,
  `${number(refused)} refused`,
  wouldRefuse && `${number(wouldRefuse)} would be refused`,
  hanging && `at least ${number(hanging)} hung`,
].filter(Boolean).join(', ');

export class IncidentsPage {
  element = byId('incidents-page');

  // The address may name one breaker, and the incident after which the page begins.
  enter({ q, at }) {
    const query = { limit: PAGE_ROWS, ...(q && { match: q }), ...(at && { after: at }) };
    return { key: `incidents ${q} ${at}`, load: async () => ({ ...await listIncidents(query), q, at }) };
  }

  title() {
    return 'Incidents';
  }

  render(feed) {
    const { data } = feed;
    patch(this.element, el('h1', {}, 'Incidents', data?.q && ` of ${data.q}`), data ? results(data) : placeholder(feed));
  }
}

function results({ incidents, next, q, at }) {
  const link = (text, route) => el('a', { 'data-key': text, href: linkTo({ page: 'incidents', ...route }) }, text);
  return [
    incidents.length === 0
      ? notice('No incidents', 'An incident begins when a breaker loses calls, and is kept for 30 days.')
      : el('div', { class: 'card table' },
        el('div', { class: 'row heading', 'aria-hidden': true }, ['At worst', 'Breaker', 'When', 'As seen then', 'Calls lost'].map((text) => el('span', {}, text))),
        el('ol', {}, incidents.map(row))),
    el('p', { class: 'tally' }, q && link('Every breaker', {}), at && link('Newest', { q }), next && link('Older', { q, at: next })),
  ];
}

function row(incident) {
  return el('li', { class: `row ${incident.ended_at ? 'ended' : incident.health}`, 'data-key': incident.id },
    el('div', { class: 'marks' }, healthBadge(incident), shadowMark(incident)),
    el('a', { href: linkTo({ incident: incident.id }) }, incident.breaker),
    el('div', {}, el('span', {}, lasted(incident)), ' ', el('small', {}, `from ${dated(Date.parse(incident.started_at))}`)),
    el('div', { class: 'why' }, el('span', {}, incident.cause_summary)),
    el('div', {}, el('span', {}, losses(incident)), ' ', el('small', {}, topKinds(incident.kinds))));
}

// The latest few of one breaker, for its own page.
export function recentIncidents(name, { incidents, next }) {
  return [
    el('h2', {}, 'Incidents'),
    el('ol', {}, incidents.map((incident) => el('li', { 'data-key': incident.id },
      el('a', { href: linkTo({ incident: incident.id }) }, dated(Date.parse(incident.started_at))), ' ',
      el('span', {}, `${lasted(incident)}: ${losses(incident)}`)))),
    next && el('a', { href: linkTo({ page: 'incidents', q: name }) }, 'All of its incidents'),
  ];
}
