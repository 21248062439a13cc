// The front page: what is down, then the breakers, worst first.
import { listWorst, Problem } from './api.js';
import { byId, el, patch } from './dom.js';
import { number, plural, sentence } from './format.js';
import { currentRoute, linkTo } from './route.js';
import { badge, hasTripped, story, tone } from './story.js';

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

export class ListPage {
  element = byId('list-page');
  #search = byId('search');
  #limit = PAGE_ROWS;
  #typing;

  constructor(feed) {
    const refilter = (change) => {
      history.replaceState(null, '', linkTo({ ...currentRoute(), ...change }));
      this.#limit = PAGE_ROWS;
      feed.refresh();
    };
    this.#search.addEventListener('input', () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.element.hidden || refilter({ q: this.#search.value.trim() }), TYPING_PAUSE_MS);
    });
    this.element.addEventListener('click', ({ target }) => {
      const button = target.closest('button');
      if (button?.id === 'more') {
        this.#limit += PAGE_ROWS;
        feed.refresh();
      } else if (button) {
        refilter({ show: button.value });
      }
    });
    document.addEventListener('keydown', (event) => {
      if (event.key !== '/' || this.element.hidden || event.target === this.#search) return;
      event.preventDefault();
      this.#search.select();
      this.#search.focus();
    });
  }

  enter({ q }) {
    this.#search.value = q;
  }

  // The whole fleet is read beside the matches, so that a filter never hides an outage.
  async load() {
    const { q, show } = currentRoute();
    const filter = { ...TABS.find((tab) => tab.show === show)?.query };
    if (q) filter[q.includes('*') ? 'match' : 'q'] = q;
    const limit = this.#limit;
    const [fleet, matches] = await Promise.all([
      listWorst({ limit }),
      Object.keys(filter).length > 0 && listWorst({ limit, ...filter }).catch(asRejectedFilter),
    ]);
    return { fleet, matches: matches || fleet, limit, q, show };
  }

  title({ data }) {
    return data && total(data.fleet.totals) > 0 ? verdict(data.fleet).text : '';
  }

  render({ data, error, connection, elapsed }) {
    const populated = data && total(data.fleet.totals) > 0;
    byId('filters').hidden = !populated;
    patch(byId('headline'), populated && headline(data.fleet, connection));
    patch(byId('tabs'), populated && TABS.map((tab) => tabButton(tab, data)));
    if (populated) patch(byId('rows'), results(data, elapsed));
    else if (data) patch(byId('rows'), welcome());
    else patch(byId('rows'), notice(error || connection === 'stale' ? 'Nothing to show' : 'Loading…', error instanceof Problem && sentence(error.message)));
  }
}

function asRejectedFilter(error) {
  if (error.status !== 400) throw error;
  return { breakers: [], rejection: error.message };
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
function tabButton({ show, label }, { fleet: { totals }, show: shown }) {
  const count = show ? totals[show] : total(totals);
  return el('button', { value: show, 'aria-pressed': shown === show, class: count > 0 ? show : '' },
    `${label} `, el('b', {}, number(count)));
}

function results({ matches, limit, q }, elapsed) {
  const { breakers, totals, rejection } = matches;
  if (breakers.length === 0) return notice('No breaker matches', rejection ? sentence(rejection) : 'Change the filter, or choose All.');
  const cutShort = total(totals) > limit;
  const found = plural(total(totals), 'breaker') + (q && ` matching “${q}”`);
  return [
    el('div', { class: 'card table' },
      el('div', { class: 'row heading', 'aria-hidden': true }, ['State', 'Breaker', 'Since', 'Why', 'Next'].map((text) => el('span', {}, text))),
      el('ol', {}, breakers.map((breaker) => row(breaker, elapsed)))),
    el('p', { class: 'tally muted' },
      cutShort ? `The worst ${number(breakers.length)} of ${found}. Filter to find any other.` : `${found}, worst first`,
      cutShort && limit < MOST_ROWS && el('button', { id: 'more' }, 'Show more')),
  ];
}

function row(breaker, elapsed) {
  const answers = Object.entries(story(breaker, elapsed));
  return el('li', { class: `row ${tone(breaker)}`, 'data-key': breaker.name },
    badge(breaker),
    el('a', { href: linkTo({ ...currentRoute(), breaker: breaker.name }) }, breaker.name),
    answers.map(([question, { brief, note }]) => el('div', { class: question }, el('span', {}, brief), ' ', el('small', {}, note))));
}

const notice = (title, ...text) => el('div', { class: 'notice', 'data-key': 'notice' }, el('h2', {}, title), el('p', {}, text));

function welcome() {
  return notice('No breakers yet', 'A breaker appears here when an application first uses it. To watch some at work, run ',
    el('code', {}, 'breakerd demo'), '.');
}
