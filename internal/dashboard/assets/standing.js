// Standing and scheduled overrides: their list, their two actions, and what a breaker says of those to come.
import { obstacle } from './actions.js';
import { addStanding, endStanding } from './api.js';
import { coverage } from './coverage.js';
import { byId, el, patch } from './dom.js';
import { countdown, dated, number, ZONE } from './format.js';
import { covers } from './limits.js';
import { serviceNow, tokenNote } from './story.js';

const isOver = ({ status }) => status === 'ended' || status === 'expired';
const at = (time) => dated(Date.parse(time));

const ADD = {
  label: 'Set a standing override',
  expires: true,
  schedules: true,
  dangerous: true,
  effect: () => 'It forces every breaker whose name fits the pattern, with names that appear later. A breaker’s own override beats it.',
  preview: (fields, feed) => coverage(fields, feed.status, serviceNow(feed.data.standing, feed.age)),
  // The service reads the time, and refuses one that the clocks skip or repeat.
  send: (_, { starts_at: start, ...body }) => addStanding({ ...body, ...(start && { starts_at: `${start} ${ZONE}` }) }),
  done: (override) => `${override.match} ${course(override)}.`,
};

const END = {
  label: 'End the standing override',
  // It may start, or end, while the dialog is open.
  effect(opened, feed) {
    const override = feed.data?.standing?.overrides.find(({ id }) => id === opened.id) ?? opened;
    const outcome = {
      upcoming: 'If you end it now, it will not start.',
      active: `If you end it, its breakers ${override.state === 'open' ? 'go half-open' : 'stay closed'}, unless another override covers them.`,
    };
    return `${override.actor} set it: “${override.reason}”. It ${course(override)}. ${outcome[override.status] ?? 'It is already over.'}`;
  },
  send: endStanding,
  done: ({ match }) => `The override on ${match} has ended.`,
};

// Opens the dialog for a click on one of this file's buttons.
export function actOnStanding({ target }, feed, dialog) {
  const button = target.closest('button[data-standing][aria-disabled=false]');
  const subject = button && feed.data.standing.overrides.find(({ id }) => id === button.value);
  if (button) dialog.open(subject ? END : ADD, subject ?? {});
}

const button = (feed, value, text, attributes) => feed.status?.role === 'operator'
  && el('button', { 'data-standing': '', value, 'aria-disabled': obstacle(feed) !== '', title: obstacle(feed), ...attributes }, text);

const until = ({ expires_at: expiry }) => (expiry ? `until ${at(expiry)}` : 'until it is ended');

function course(override) {
  const verb = { upcoming: 'will be', active: 'is', expired: 'was', ended: 'was to be' }[override.status];
  return `${verb} forced ${override.state} from ${at(override.starts_at)} ${until(override)}`;
}

function when(override, now) {
  const { status, starts_at: start } = override;
  return status === 'upcoming' ? `in ${countdown(Date.parse(start) - now)}, from ${at(start)} ${until(override)}` : until(override);
}

function yielding({ beaten_by: winners = [] }, overrides) {
  const words = overrides.filter(({ id }) => winners.includes(id)).map(({ match, state }) => `forced ${state} on ${match}`);
  return words.length > 0 && el('strong', {}, ` It yields to ${words.join(' and ')}.`);
}

const signature = (note) => `by ${note.actor}${tokenNote(note)}${note.reason ? `: ${note.reason}` : ''}`;

export function renderStanding(feed) {
  const standing = feed.data?.standing;
  const { current = [], past = [] } = Object.groupBy(standing?.overrides ?? [], (override) => (isOver(override) ? 'past' : 'current'));
  patch(byId('list-actions'), standing && button(feed, '', 'Set a standing override…', { id: 'add-standing' }));
  patch(byId('standing-overrides'), current.length > 0 && el('section', { class: 'card' },
    el('h2', {}, `Standing and scheduled overrides: ${number(current.length)}`),
    el('ul', {}, current.map((override) => el('li', { 'data-key': override.id },
      el('p', {}, el('code', {}, override.match), ' ', el('strong', {}, `${override.status === 'upcoming' ? 'will be' : 'is'} forced ${override.state}`),
        ` ${when(override, serviceNow(standing, feed.elapsed))} `, el('small', {}, signature(override)), yielding(override, current)),
      covers(feed.status ?? {}, override.match) && button(feed, override.id, 'End…', { 'aria-label': `End the override on ${override.match}` }))))));

  byId('past-overrides').hidden = past.length === 0;
  patch(byId('past-overrides'), el('summary', {}, `Overrides that are over: ${number(past.length)}`),
    el('ul', {}, past.reverse().map((override) => el('li', { 'data-key': override.id },
      el('code', {}, override.match), ` ${course(override)} `, el('small', {}, signature(override)),
      override.ended && el('strong', {}, ` Ended at ${at(override.ended.at)} ${signature(override.ended)}`)))));
}

export function upcomingOf(breaker, elapsed) {
  return (breaker.upcoming_overrides ?? []).map((override) => {
    const lead = override.status === 'upcoming' ? 'Will be forced' : 'Without its present override, would be forced';
    const brief = `${lead} ${override.state} ${when(override, serviceNow(breaker, elapsed))}`;
    return { id: override.id, brief, text: `${brief}, by ${override.actor}: ${override.reason} (standing override on ${override.match})` };
  });
}
