// Standing and scheduled overrides: their list, their two actions, and what a breaker says of those to come.
import { obstacle } from './actions.js';
import { addStanding, endStanding } from './api.js';
import { el } from './dom.js';
import { countdown, dated, ZONE } from './format.js';
import { serviceNow, tokenNote } from './story.js';

const ADD = {
  label: 'Set a standing override',
  expires: true,
  schedules: true,
  dangerous: true,
  effect: () => 'It forces every breaker whose name fits the pattern, with names that appear later. A breaker’s own override beats it.',
  // The service reads the time, and refuses one that is past or that the clocks skip or repeat.
  send: (_, { starts_at: start, ...body }) => addStanding({ ...body, ...(start && { starts_at: `${start} ${ZONE}` }) }),
};

const END = {
  label: 'End the standing override',
  effect: ({ status, state, actor, reason }) => `${actor} set it: “${reason}”. ${status === 'upcoming'
    ? 'It will not start.'
    : `Its breakers ${state === 'open' ? 'go half-open' : 'stay closed with empty windows'}, unless another override covers them.`}`,
  send: endStanding,
};

// Opens the dialog for a click on one of this file's buttons.
export function actOnStanding({ target }, feed, dialog) {
  const button = target.closest('button[data-standing][aria-disabled=false]');
  const subject = button && feed.data.standing.overrides.find(({ id }) => id === button.value);
  if (button) dialog.open(subject ? END : ADD, subject ?? {}, feed.status);
}

const button = (feed, value, text, attributes) =>
  el('button', { 'data-standing': '', value, 'aria-disabled': obstacle(feed) !== '', title: obstacle(feed), ...attributes }, text);

function when({ status, starts_at: start, expires_at: expiry }, now) {
  const until = expiry ? `until ${dated(Date.parse(expiry))}` : 'until it is ended';
  return status === 'upcoming' ? `in ${countdown(Date.parse(start) - now)}, from ${dated(Date.parse(start))} ${until}` : until;
}

function yielding({ beaten_by: winners = [] }, overrides) {
  const words = overrides.filter(({ id }) => winners.includes(id)).map(({ match, state }) => `forced ${state} on ${match}`);
  return words.length > 0 && el('strong', {}, ` It yields to ${words.join(' and ')}.`);
}

export function standingList(feed) {
  const { standing } = feed.data;
  return standing.overrides.length > 0 && el('section', { class: 'card' }, el('h2', {}, 'Standing and scheduled overrides'),
    el('ul', {}, standing.overrides.map((override) => el('li', { 'data-key': override.id },
      el('p', {}, el('code', {}, override.match), ' ', el('strong', {}, `${override.status === 'upcoming' ? 'will be' : 'is'} forced ${override.state}`),
        ` ${when(override, serviceNow(standing, feed.elapsed))} `, el('small', {}, `by ${override.actor}${tokenNote(override)}: ${override.reason}`),
        yielding(override, standing.overrides)),
      button(feed, override.id, 'End…', { 'aria-label': `End the override on ${override.match}` })))));
}

export const addButton = (feed) => feed.status?.role === 'operator' && button(feed, '', 'Set a standing override…', { id: 'add-standing' });

export function upcomingOf(breaker, elapsed) {
  return (breaker.upcoming_overrides ?? []).map((override) => {
    const lead = override.status === 'upcoming' ? 'Will be forced' : 'Without its present override, would be forced';
    const brief = `${lead} ${override.state} ${when(override, serviceNow(breaker, elapsed))}`;
    return { id: override.id, brief, text: `${brief}, by ${override.actor}: ${override.reason} (standing override on ${override.match})` };
  });
}
