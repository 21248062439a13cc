// One breaker's page.
import { actionBar, ACTIONS } from './actions.js';
import { getBreaker, getEvents, Problem } from './api.js';
import { Charts } from './chart.js';
import { ActionDialog } from './dialog.js';
import { byId, el, patch } from './dom.js';
import { facts } from './facts.js';
import { sentence } from './format.js';
import { historyOf } from './history.js';
import { linkTo } from './route.js';
import { badge, serviceNow, stateWords, story, tone } from './story.js';

const QUESTIONS = { since: 'Since when', why: 'Why', next: 'What happens next' };

export class BreakerPage {
  element = byId('breaker-page');
  #charts = new Charts();
  #dialog;

  constructor(feed) {
    this.#dialog = new ActionDialog(() => feed.refresh());
    byId('overview').addEventListener('click', ({ target }) => {
      const button = target.closest('button[aria-disabled=false]');
      if (button) this.#dialog.open(ACTIONS[button.value], feed.data.breaker, feed.status);
    });
  }

  enter(route) {
    const name = route.breaker;
    byId('back').href = linkTo({ ...route, breaker: '', at: name });
    return {
      key: `breaker ${name}`,
      load: () => this.#load(name),
      // A row of the list has enough for the overview.
      salvage({ matches }) {
        const breaker = matches?.breakers.find((row) => row.name === name);
        return breaker && { breaker };
      },
    };
  }

  async #load(name) {
    const [breaker, { events }] = await Promise.all([getBreaker(name), getEvents(name)]);
    return { breaker, events };
  }

  title({ data }) {
    return data ? `${data.breaker.name}: ${stateWords(data.breaker)}` : '';
  }

  render(feed) {
    if (feed.connection === 'signed-out') this.#dialog.close();
    byId('details').hidden = !feed.data?.events;
    if (!feed.data) {
      patch(byId('overview'), placeholder(feed));
      return;
    }
    const { breaker, events } = feed.data;
    patch(byId('overview'), overview(breaker, feed));
    if (!events) return;
    patch(byId('facts'), facts(breaker));
    patch(byId('history'), historyOf(events, serviceNow(breaker, feed.elapsed)));
    this.#charts.show(breaker);
  }
}

function overview(breaker, feed) {
  const answers = Object.entries(story(breaker, feed.elapsed));
  return el('section', { class: `card overview ${tone(breaker)}` },
    el('header', {}, el('h1', {}, breaker.name), badge(breaker)),
    el('dl', {}, answers.map(([question, { brief, note }]) =>
      el('div', { class: question }, el('dt', {}, QUESTIONS[question]), el('dd', {}, el('strong', {}, brief), ' ', el('small', {}, note))))),
    actionBar(breaker, feed));
}

function placeholder({ error, connection }) {
  if (!(error instanceof Problem)) {
    return el('div', { class: 'notice' }, el('h2', {}, error || connection === 'stale' ? 'Nothing to show' : 'Loading…'));
  }
  return el('div', { class: 'notice' },
    el('h2', {}, error.status === 404 ? 'No such breaker' : 'Nothing to show'),
    el('p', {}, sentence(error.message)),
    el('p', { class: 'suggestions' }, error.nearMatches.map((name) => el('a', { href: linkTo({ breaker: name }) }, name))));
}
