// One incident, with the summary to paste into a post-mortem.
import { getIncident } from './api.js';
import { copyable } from './copy.js';
import { byId, el, patch } from './dom.js';
import { kindsCard, names } from './facts.js';
import { dated, plural } from './format.js';
import { healthBadge, shadowMark } from './health.js';
import { lasted, losses } from './incidents.js';
import { placeholder } from './notice.js';
import { linkTo } from './route.js';
import { answerList } from './story.js';

export class IncidentPage {
  element = byId('incident-page');

  enter({ incident: id }) {
    return {
      key: `incident ${id}`,
      load: async () => ({ incident: await getIncident(id) }),
      salvage({ incidents }) {
        const incident = incidents?.find((row) => row.id === id);
        return incident && { incident };
      },
    };
  }

  title({ data }) {
    return data ? `Incident of ${data.incident.breaker}` : '';
  }

  render(feed) {
    patch(byId('incident'), feed.data ? describe(feed.data.incident) : placeholder(feed, 'No such incident'));
  }
}

function describe(incident) {
  const { started_at: start, ended_at: end, instances, breaker, trips } = incident;
  return [
    el('section', { class: `card overview ${end ? 'ended' : incident.health}` },
      el('header', {}, el('h1', {}, 'Incident of ', el('a', { href: linkTo({ breaker }) }, breaker)), healthBadge(incident), shadowMark(incident)),
      el('p', { class: 'explanation' }, el('b', {}, 'As seen then: '), incident.cause_summary),
      answerList({
        When: { brief: lasted(incident), note: `from ${dated(Date.parse(start))}${end ? ` to ${dated(Date.parse(end))}` : ''}` },
        'Calls lost': { brief: losses(incident), note: trips > 0 ? `the circuit opened ${plural(trips, 'time')}` : 'the circuit stayed closed' },
      })),
    el('div', { class: 'details' },
      el('div', {}, el('section', { class: 'card' }, el('h2', {}, 'Summary for a post-mortem'), copyable('Copy the summary', incident.summary))),
      el('div', { class: 'facts' },
        kindsCard(incident.kinds),
        instances.length > 0 && el('section', { class: 'card instances' }, el('h2', {}, 'Instances that lost calls'), names('open', instances)))),
  ];
}
