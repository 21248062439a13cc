// The front page: the service's headline, then the breakers, worst first.
import { listStanding, listWorst } from './api.js';
import { byId, el, patch } from './dom.js';
import { number, plural, sentence } from './format.js';
import { notice, placeholder } from './notice.js';
import { Place } from './place.js';
import { currentRoute, replaceRoute } from './route.js';
import { breakerTable } from './rows.js';
import { actOnStanding, renderStanding } from './standing.js';
import { welcome } from './welcome.js';

// The service ranks and filters, so the page stays light however many breakers there are.
const PAGE_ROWS = 100;
const MOST_ROWS = 500;
const TYPING_PAUSE_MS = 150;

const TABS = [
  { show: '', label: 'All', query: {} },
  { show: 'down', label: 'Down', query: { health: 'down' } },
  { show: 'degraded', label: 'Degraded', query: { health: 'degraded' } },
  { show: 'open', label: 'Open', query: { state: 'open' } },
  { show: 'half_open', label: 'Half-open', query: { state: 'half_open' } },
  { show: 'forced', label: 'Forced', query: { forced: true } },
  { show: 'closed', label: 'Closed', query: { state: 'closed' } },
];

const total = (totals) => totals.open + totals.half_open + totals.closed;

// The address gives the number of the last row. Past MOST_ROWS, the first ones make way.
function rangeOf({ rows }) {
  const end = Math.max(1, Math.ceil(Number.parseInt(rows, 10) / PAGE_ROWS) || 1) * PAGE_ROWS;
  return { start: Math.max(0, end - MOST_ROWS), end };
}

const answers = (data, route) => ['q', 'show', 'rows'].every((field) => data.route[field] === route[field]);

export class ListPage {
  element = byId('list-page');
  #search = byId('search');
  #place = new Place(this.element);
  #typing;
  // The number of the row that takes the focus when it arrives.
  #awaitedRow = null;

  constructor(feed, dialog) {
    this.element.addEventListener('click', (event) => actOnStanding(event, feed, dialog));
    const change = (part) => {
      replaceRoute(part);
      feed.refresh();
      this.render(feed);
    };
    const refilter = (part) => {
      this.#awaitedRow = null;
      change({ ...part, rows: '', at: '' });
    };
    this.#search.addEventListener('input', () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.element.hidden || refilter({ q: this.#search.value.trim() }), TYPING_PAUSE_MS);
    });
    byId('tabs').addEventListener('click', ({ target }) => {
      const tab = target.closest('button');
      if (tab) refilter({ show: tab.value });
    });
    byId('rows').addEventListener('click', ({ target: { id } }) => {
      if (id !== 'more' && id !== 'earlier') return;
      const { start, end } = rangeOf(feed.data.route);
      this.#awaitedRow = id === 'more' ? end : start - 1;
      change({ rows: String(id === 'more' ? end + PAGE_ROWS : end - PAGE_ROWS) });
    });
    // In a field or a dialog, a slash is only a character.
    document.addEventListener('keydown', (event) => {
      if (event.key !== '/' || this.element.hidden || event.target.closest('input, dialog')) return;
      event.preventDefault();
      this.#search.select();
      this.#search.focus();
    });
  }

  enter(route) {
    this.#search.value = route.q;
    this.#awaitedRow = null;
    this.#place.returnTo(route);
    return { key: 'list', load };
  }

  title({ data }) {
    return data && total(data.fleet.totals) > 0 ? data.fleet.headline.text : '';
  }

  render(feed) {
    const { data, status, connection, elapsed } = feed;
    const populated = data && total(data.fleet.totals) > 0;
    const current = data && answers(data, currentRoute());
    byId('filters').hidden = !populated;
    patch(byId('headline'), populated && heading(data.fleet.headline, connection));
    patch(byId('tabs'), populated && TABS.map((tab) => tabButton(tab, data)));
    patch(byId('filter-note'), populated && !current && connection !== 'live'
      && 'The service does the filtering, so these are still the last known rows. Your choice applies as soon as it is back.');
    if (populated) patch(byId('rows'), results(data, elapsed));
    else if (data) patch(byId('rows'), welcome(status));
    else patch(byId('rows'), placeholder(feed));
    renderStanding(feed);
    if (current) this.#settle(data);
  }

  #settle({ matches, route }) {
    const awaited = this.#awaitedRow !== null && matches.breakers[this.#awaitedRow - rangeOf(route).start];
    this.#awaitedRow = null;
    if (awaited) this.#place.moveTo(awaited.name);
    this.#place.settle();
  }
}

// The whole fleet is read beside the matches, so that a filter never hides an outage from the headline.
async function load() {
  const route = currentRoute();
  const { start, end } = rangeOf(route);
  const query = { offset: start, limit: end - start, ...(route.q && { q: route.q }), ...TABS.find((tab) => tab.show === route.show)?.query };
  const [matches, unfiltered, standing] = await Promise.all([
    listWorst(query).catch(asRejectedFilter), route.q && listWorst({ limit: 1 }), listStanding(),
  ]);
  const { headline, name_totals: totals } = unfiltered || matches;
  return { route, matches, standing, fleet: { headline, totals } };
}

function asRejectedFilter(error) {
  if (error.status !== 400 || !currentRoute().q) throw error;
  const none = { open: 0, half_open: 0, closed: 0 };
  return { breakers: [], totals: none, name_totals: none, rejection: error.message };
}

function heading({ health, text }, connection) {
  // No name has a space, so this gives each sentence a line that starts with its count.
  const lines = (connection === 'live' ? text : `Last known: ${text}`).split(/(?<=\. )/);
  return el('h1', { class: health }, lines.map((line) => el('span', {}, line)));
}

// The tab that is pressed is the one that the rows answer, which during a fault may not be the one asked for.
function tabButton({ show, label }, { matches: { name_totals: counts }, route }) {
  const count = show ? counts[show] ?? 0 : total(counts);
  return el('button', { value: show, 'aria-pressed': route.show === show, class: count > 0 ? show : '' },
    `${label} `, el('b', {}, number(count)));
}

function results({ matches, route }, elapsed) {
  const { q } = route;
  const { start, end } = rangeOf(route);
  const { breakers, totals, rejection } = matches;
  if (total(totals) === 0) return notice('No breaker matches', rejection ? sentence(rejection) : 'Change the filter, or choose All.');
  const found = plural(total(totals), 'breaker') + (q && ` matching “${q}”`);
  const last = Math.min(end, total(totals));
  return [
    start > 0 && el('p', { class: 'tally', 'data-key': 'earlier' }, el('button', { id: 'earlier' }, 'Show earlier')),
    breakerTable(breakers, route, elapsed),
    el('p', { id: 'tally', class: 'tally muted' },
      tally(start, last, total(totals), found),
      last < total(totals) && el('button', { id: 'more' }, 'Show more')),
  ];
}

function tally(start, last, count, found) {
  if (start >= last) return `There are only ${found}`;
  if (start > 0) return `Rows ${number(start + 1)} to ${number(last)} of ${found}, worst first`;
  return last < count ? `The worst ${number(last)} of ${found}` : `${found}, worst first`;
}
