// One incident, with the summary to paste into a post-mortem.
import { getIncident } from './api.js';
import { copyable } from './copy.js';
import { byId, el, patch } from './dom.js';
import { kindsCard, names } from './facts.js';
import { dated, duration, plural } from './format.js';
import { incidentMarks, lasted, losses } from './incidents.js';
import { placeholder } from './notice.js';
import { linkTo } from './route.js';
import { answerList } from './story.js';

const QUESTIONS = { calls: 'Calls lost', when: 'When' };

export class IncidentPage {
  element = byId('incident-page');

  enter(route) {
    const id = route.incident;
    byId('back-to-incidents').href = linkTo({ ...route, page: 'incidents', incident: '', at: id });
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

const at = (time) => dated(Date.parse(time));

function describe(incident) {
  const { started_at: start, ended_at: end, instances, breaker, trips, uncounted_ms: uncounted } = incident;
  const phases = incident.phases ?? [{ at: start, summary: incident.cause_summary }];
  const notes = [trips > 0 && `the circuit opened ${plural(trips, 'time')}`, uncounted && `breakerd could not count for up to ${duration(uncounted)}`];
  return [
    el('section', { class: `card overview ${end ? 'ended' : incident.health}` },
      el('header', {}, el('h1', {}, 'Incident of ', el('a', { href: linkTo({ breaker }) }, breaker)), incidentMarks(incident)),
      answerList({
        calls: { brief: losses(incident), note: notes.filter(Boolean).join('; ') },
        when: { brief: lasted(incident), note: `from ${at(start)}${end ? ` to ${at(end)}` : `; a call was last lost at ${at(incident.last_lost_at)}`}` },
      }, QUESTIONS),
      el('ol', { class: 'phases', 'aria-label': 'Why, in order' }, phases.map((phase) => el('li', {}, el('small', {}, at(phase.at)), ' ', phase.summary)))),
    el('div', { class: 'details' },
      el('div', {}, el('section', { class: 'card' }, el('h2', {}, 'Summary for a post-mortem'), copyable('Copy the summary', incident.summary))),
      el('div', { class: 'facts' },
        kindsCard(incident.kinds),
        instances.length > 0 && el('section', { class: 'card instances' }, el('h2', {}, 'Instances that lost calls'), names('open', instances)))),
  ];
}
