// A breaker's state, since when it has lost calls, and whose. The rest of its story is in the service's own words.
import { el } from './dom.js';
import { duration, moment, number, plural, timeZone } from './format.js';

export const STATE_WORDS = { open: 'Open', half_open: 'Half-open', closed: 'Closed' };
const NAMES_IN_BRIEF = 4;

export const instanceName = (name) => name || '(unnamed)';
export const tokenNote = ({ actor, token }) => (token && token !== actor ? ` (token ${token})` : '');

// The service's time, run forward by the time since it answered. This host's own time of day is never shown.
export const serviceNow = (reply, elapsed) => Date.parse(reply.now) + elapsed;

function stateWords(breaker) {
  if (breaker.override) return `Forced ${breaker.state}`;
  return breaker.ramp ? 'Recovering' : STATE_WORDS[breaker.state];
}

export const stateMark = (breaker) => el('span', { class: `mark state ${breaker.override ? 'forced' : ''}` }, stateWords(breaker));

// Each answer is a few words to take in at a glance, and perhaps a note. One that has no words is left out.
export function answerList(answers, questions) {
  return el('dl', {}, Object.entries(answers).map(([key, answer]) => answer?.brief && el('div', { class: key, 'data-key': key },
    el('dt', {}, questions[key]), el('dd', {}, el('strong', {}, answer.brief), ' ', el('small', {}, answer.note)))));
}

export function since(breaker, elapsed) {
  const now = serviceNow(breaker, elapsed);
  const lasting = (what, began) => ({ brief: `${what} for ${duration(now - began)}`, note: `since ${moment(began, now)} ${timeZone(began)}` });
  if (breaker.losing_since) return lasting('Losing calls', Date.parse(breaker.losing_since));
  return breaker.override && lasting('Forced', Date.parse(breaker.since));
}

export function who({ losing_since: losing, state, ramp, members }) {
  if (losing && (state !== 'closed' || ramp)) return { brief: 'Every instance' };
  if (!members?.failing_count) return null;
  const listed = members.failing.slice(0, NAMES_IN_BRIEF).map(instanceName);
  const others = members.failing_count - listed.length;
  return {
    brief: listed.join(', ') + (others > 0 ? ` and ${number(others)} more` : ''),
    note: `${number(members.failing_count)} of ${plural(members.count, 'instance')} failing`,
  };
}
