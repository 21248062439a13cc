// The front page: what is down, then the breakers, worst first.
import { listWorst, Problem } from './api.js';
import { byId, el, patch } from './dom.js';
import { number, plural, sentence } from './format.js';
import { Place } from './place.js';
import { currentRoute, linkTo, replaceRoute } from './route.js';
import { badge, hasTripped, story, tone } from './story.js';
import { welcome } from './welcome.js';

// The service ranks and filters, so the page stays light however many breakers there are.
const PAGE_ROWS = 100;
const MOST_ROWS = 500;
const TYPING_PAUSE_MS = 150;

const TABS = [
  { show: '', label: 'All', query: {} },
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

  constructor(feed) {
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
    document.addEventListener('keydown', (event) => {
      if (event.key !== '/' || this.element.hidden || event.target === this.#search) return;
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
    return data && total(data.fleet.totals) > 0 ? verdict(data.fleet).text : '';
  }

  render({ data, status, error, connection, elapsed }) {
    const populated = data && total(data.fleet.totals) > 0;
    const current = data && answers(data, currentRoute());
    byId('filters').hidden = !populated;
    patch(byId('headline'), populated && headline(data.fleet, connection));
    patch(byId('tabs'), populated && TABS.map((tab) => tabButton(tab, data)));
    patch(byId('filter-note'), populated && !current && connection !== 'live'
      && 'The service does the filtering, so these are still the last known rows. Your choice applies as soon as it is back.');
    if (populated) patch(byId('rows'), results(data, elapsed));
    else if (data) patch(byId('rows'), welcome(status));
    else patch(byId('rows'), notice(error || connection === 'stale' ? 'Nothing to show' : 'Loading…', error instanceof Problem && sentence(error.message)));
    if (current) this.#settle(data);
  }

  #settle({ matches, route }) {
    const awaited = this.#awaitedRow !== null && matches.breakers[this.#awaitedRow - rangeOf(route).start];
    this.#awaitedRow = null;
    if (awaited) this.#place.moveTo(awaited.name);
    this.#place.settle();
  }
}

// The headline is about the whole fleet, so that a filter never hides an outage. The tabs count the names that match.
async function load() {
  const route = currentRoute();
  const { start, end } = rangeOf(route);
  const byName = route.q && { [route.q.includes('*') ? 'match' : 'q']: route.q };
  const byTab = TABS.find((tab) => tab.show && tab.show === route.show)?.query;
  const [matches, fleet, named] = await Promise.all([
    listWorst({ limit: end, ...byName, ...byTab }).then((list) => ({ ...list, breakers: list.breakers.slice(start) })).catch(asRejectedFilter),
    (byName || byTab || start > 0) && listWorst({ limit: PAGE_ROWS }),
    byName && byTab && listWorst({ limit: 1, ...byName }).catch(asRejectedFilter),
  ]);
  return { route, matches, fleet: fleet || matches, counts: (named || (byTab ? fleet : matches)).totals };
}

function asRejectedFilter(error) {
  if (error.status !== 400) throw error;
  return { breakers: [], totals: { open: 0, half_open: 0, closed: 0 }, rejection: error.message };
}

function verdict({ breakers, totals }) {
  const [first, second] = breakers.filter(hasTripped).map((breaker) => breaker.name);
  const forcedOpen = breakers.filter((breaker) => breaker.override?.state === 'open').length;
  const others = totals.open + totals.half_open - forcedOpen - 2;
  if (second && others > 0) return { tone: 'open', text: `${first}, ${second} and ${number(others)} more are down` };
  if (second) return { tone: 'open', text: `${first} and ${second} are down` };
  if (first) return { tone: 'open', text: `${first} is down` };
  if (totals.forced > 0) return { tone: 'forced', text: `Nothing has tripped; ${plural(totals.forced, 'override')} in force` };
  return { tone: 'closed', text: 'Nothing is down' };
}

function headline(fleet, connection) {
  const { tone: colour, text } = verdict(fleet);
  return el('h1', { class: colour }, connection === 'live' ? text : `Last known: ${text}`);
}

// The tab that is pressed is the one that the rows answer, which during a fault may not be the one asked for.
function tabButton({ show, label }, { counts, route }) {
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
    el('div', { class: 'card table' },
      el('div', { class: 'row heading', 'aria-hidden': true }, ['State', 'Breaker', 'Since', 'Why', 'Next'].map((text) => el('span', {}, text))),
      el('ol', {}, breakers.map((breaker) => row(breaker, elapsed)))),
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

function row(breaker, elapsed) {
  return el('li', { class: `row ${tone(breaker)}`, 'data-key': breaker.name },
    badge(breaker),
    el('a', { href: linkTo({ ...currentRoute(), at: '', breaker: breaker.name }) }, breaker.name),
    Object.entries(story(breaker, elapsed)).map(([question, { brief, note }]) => el('div', { class: question }, el('span', {}, brief), ' ', el('small', {}, note))));
}

const notice = (title, ...text) => el('div', { class: 'notice', 'data-key': 'notice' }, el('h2', {}, title), el('p', {}, text));
