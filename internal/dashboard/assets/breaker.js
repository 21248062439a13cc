// One breaker's page.
import { actionBar, ACTIONS } from './actions.js';
import { getBreaker, getEvents, listIncidents } from './api.js';
import { Charts } from './chart.js';
import { byId, el, patch } from './dom.js';
import { facts } from './facts.js';
import { dated, sentence } from './format.js';
import { HEALTH_WORDS, healthBadge, shadowMark } from './health.js';
import { historyOf } from './history.js';
import { recentIncidents } from './incidents.js';
import { notice, placeholder } from './notice.js';
import { linkTo } from './route.js';
import { upcomingOf } from './standing.js';
import { answerList, serviceNow, since, stateMark, tokenNote, who } from './story.js';

const QUESTIONS = { since: 'Since when', who: 'For whom', why: 'Why', trend: 'Is it getting better', next: 'What happens next' };
const INCIDENTS_SHOWN = 3;

export class BreakerPage {
  element = byId('breaker-page');
  #charts = new Charts();

  constructor(feed, dialog) {
    byId('overview').addEventListener('click', ({ target }) => {
      const button = target.closest('button[aria-disabled=false]');
      if (button) dialog.open(ACTIONS[button.value], feed.data.breaker);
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
    const [breaker, { events }, recent] = await Promise.all([
      getBreaker(name),
      getEvents(name),
      // The breaker is worth showing without its incidents.
      listIncidents({ match: name, limit: INCIDENTS_SHOWN }).catch(() => ({ incidents: [] })),
    ]);
    return { breaker, events, recent };
  }

  title({ data }) {
    return data ? `${data.breaker.name}: ${HEALTH_WORDS[data.breaker.health]}` : '';
  }

  render(feed) {
    byId('details').hidden = !feed.data?.events;
    if (!feed.data) {
      patch(byId('overview'), absence(feed));
      return;
    }
    const { breaker, events, recent } = feed.data;
    patch(byId('overview'), overview(breaker, feed));
    if (!events) return;
    patch(byId('facts'), facts(breaker));
    patch(byId('history'), historyOf(events, breaker.deleted, serviceNow(breaker, feed.elapsed)));
    byId('recent-incidents').hidden = recent.incidents.length === 0;
    patch(byId('recent-incidents'), recentIncidents(breaker.name, recent));
    this.#charts.show(breaker);
  }
}

function overview(breaker, feed) {
  const { calls, why, trend, next } = breaker.health_answers;
  return el('section', { class: `card overview ${breaker.health}` },
    el('header', {}, el('h1', {}, breaker.name), healthBadge(breaker), stateMark(breaker), shadowMark(breaker)),
    el('p', { class: 'explanation', 'data-key': 'explanation' }, calls),
    breaker.deleted && el('p', { class: 'deleted', 'data-key': 'deleted' }, deletion(breaker.deleted), ' An application still uses it, so it was made anew.'),
    answerList({ since: since(breaker, feed.elapsed), who: who(breaker), why: { brief: why }, trend: { brief: trend }, next: { brief: next } }, QUESTIONS),
    upcomingOf(breaker, feed.elapsed).map(({ id, text }) => el('p', { class: 'upcoming', 'data-key': id }, text)),
    actionBar(breaker, feed));
}

const deletion = (event) => `${sentence(event.summary)}${tokenNote(event)}, at ${dated(Date.parse(event.at))}.`;

function absence(feed) {
  const { deleted, nearMatches = [] } = feed.error ?? {};
  if (deleted) return notice('This breaker was deleted', `${deletion(deleted)} It comes back if an application uses it again.`);
  return placeholder(feed, 'No such breaker',
    el('p', { class: 'suggestions' }, nearMatches.map((name) => el('a', { href: linkTo({ breaker: name }) }, name))));
}
