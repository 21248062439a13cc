// The incidents of every breaker: those in progress, and then those that have ended, each newest first.
import { listIncidents } from './api.js';
import { byId, el, patch } from './dom.js';
import { dated, duration, number, plural } from './format.js';
import { HEALTH_WORDS, healthBadge, shadowMark, topKinds } from './health.js';
import { notice, placeholder } from './notice.js';
import { Place } from './place.js';
import { currentRoute, linkTo, replaceRoute } from './route.js';

const PAGE_ROWS = 100;
const TYPING_PAUSE_MS = 150;
const SECTIONS = { ongoing: 'In progress', ended: 'Ended' };

export const lasted = (incident) => `${incident.ended_at ? 'Lasted' : 'Ongoing for'} ${duration(incident.duration_ms)}`;

export const losses = ({ failed, refused, would_refuse: wouldRefuse, hanging_calls: hanging }) => [
  `${number(failed)} failed`,
  `${number(refused)} refused`,
  wouldRefuse && `${number(wouldRefuse)} would be refused`,
  hanging && `${number(hanging)} stuck at once`,
].filter(Boolean).join(', ');

// One that has ended must not look like trouble.
export const incidentMarks = (incident) => [
  incident.ended_at
    ? [el('span', { class: 'badge unknown' }, 'Ended'), el('span', { class: 'mark' }, `was ${HEALTH_WORDS[incident.health].toLowerCase()}`)]
    : healthBadge(incident),
  shadowMark(incident),
];

export class IncidentsPage {
  element = byId('incidents-page');
  #search = byId('incident-search');
  #place = new Place(this.element);
  #typing;

  constructor(feed) {
    this.#search.addEventListener('input', () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => {
        if (this.element.hidden) return;
        replaceRoute({ q: this.#search.value.trim(), show: '', after: '', at: '' });
        feed.refresh();
      }, TYPING_PAUSE_MS);
    });
  }

  enter(route) {
    this.#search.value = route.q;
    this.#place.returnTo(route);
    return { key: 'incidents', load };
  }

  title() {
    return 'Incidents';
  }

  render(feed) {
    patch(byId('incident-rows'), feed.data ? results(feed.data) : placeholder(feed));
    if (feed.data) this.#place.settle();
  }
}

// The address may give a search, one section, and the incident after which that begins.
async function load() {
  const route = { ...currentRoute(), at: '' };
  const query = { limit: PAGE_ROWS, ...(route.q && { q: route.q }), ...(route.after && { after: route.after }) };
  const sections = await Promise.all(Object.keys(SECTIONS).filter((show) => !(route.show in SECTIONS) || show === route.show)
    .map(async (show) => ({ show, ...await listIncidents({ ...query, ongoing: show === 'ongoing' }) })));
  return { route, sections, incidents: sections.flatMap((section) => section.incidents) };
}

function results({ route, sections, incidents }) {
  const link = (text, change) => el('a', { 'data-key': text, href: linkTo({ ...route, ...change }) }, text);
  return [
    incidents.length === 0 && notice(route.q ? 'No incident matches' : 'No incidents', 'An incident begins when a breaker loses calls, and is kept for 30 days.'),
    sections.map(({ show, incidents: listed, next }) => listed.length > 0 && el('section', { 'data-key': show },
      el('h2', {}, `${SECTIONS[show]}: ${number(listed.length)}${next ? ' and more' : ''}`),
      el('div', { class: 'card table' },
        el('div', { class: 'row heading', 'aria-hidden': true }, ['At worst', 'Breaker', 'Calls lost', 'Why', 'When'].map((text) => el('span', {}, text))),
        el('ol', {}, [...Map.groupBy(listed, route.rows ? ({ id }) => id : origin).values()].map((group) => row(group, route)))),
      el('p', { class: 'tally' }, next && link('Older', { show, after: next })))),
    el('p', { class: 'tally' }, route.after && link('Newest', { show: '', after: '' })),
  ];
}

// The incidents that one piece of maintenance caused share an origin.
function origin({ id, cause, cause_summary: why, actions: [first], started_at: start }) {
  return cause === 'forced_open' ? `${why} ${first?.standing ?? new Date(start).toDateString()}` : id;
}

function row(group, route) {
  const total = (field) => group.reduce((sum, incident) => sum + incident[field], 0);
  const incident = { ...group.at(-1), failed: total('failed'), refused: total('refused'), duration_ms: Math.max(...group.map((one) => one.duration_ms)) };
  const breakers = new Set(group.map(({ breaker }) => breaker)).size;
  return el('li', { class: `row ${incident.ended_at ? 'ended' : incident.health}`, 'data-key': incident.id },
    el('div', { class: 'marks' }, incidentMarks(incident)),
    el('a', { href: linkTo({ ...route, ...(group.length > 1 ? { rows: 'each', at: incident.id } : { incident: incident.id }) }) },
      breakers > 1 ? plural(breakers, 'breaker') : incident.breaker),
    el('div', { class: 'calls' }, el('span', {}, losses(incident)), ' ', el('small', {}, topKinds(incident.kinds))),
    el('div', { class: 'why' }, el('span', {}, incident.cause_summary)),
    el('div', {}, el('span', {}, lasted(incident)), ' ', el('small', {}, `from ${dated(Date.parse(incident.started_at))}`)));
}

// The latest few of one breaker, for its own page.
export function recentIncidents(name, { incidents, next }) {
  return [
    el('h2', {}, 'Incidents'),
    el('ol', {}, incidents.map((incident) => el('li', { 'data-key': incident.id },
      el('a', { href: linkTo({ incident: incident.id }) }, dated(Date.parse(incident.started_at))), ' ',
      el('span', {}, `${incident.ended_at ? lasted(incident) : 'In progress'}: ${losses(incident)}`)))),
    next && el('a', { href: linkTo({ page: 'incidents', q: name }) }, 'All of its incidents'),
  ];
}
