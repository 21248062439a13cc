// Puts a breaker into words: its state, since when, for whom, why, and what happens next.
import { el } from './dom.js';
import { countdown, duration, moment, number, plural, sentence, timeZone } from './format.js';
import { outcomes, topKinds } from './health.js';
import { hasQuota, heldByController, heldByQuota, isLimited, limitCause } from './limits.js';

export const STATE_WORDS = { open: 'Open', half_open: 'Half-open', closed: 'Closed' };
const NAMES_IN_BRIEF = 4;
// The causes of a trip that are not named after a field of the policy.
const TRIP_NOTES = {
  instances_cut_off: 'that is a quorum, so the whole fleet followed',
  stuck_calls: 'tripped by stuck calls',
  throttled: 'when the limit began',
  backlog: 'when the limit began',
};

const hasTripped = (breaker) => breaker.state !== 'closed' && !breaker.override;
export const instanceName = (name) => name || '(unnamed)';
export const tokenNote = ({ actor, token }) => (token && token !== actor ? ` (token ${token})` : '');

// A closed circuit can lose calls in many ways, and only the service's own words tell which.
export const isClosedButUnwell = (breaker) => breaker.state === 'closed' && breaker.health !== 'ok';

// The service's time, run forward by the time since it answered. This host's own time of day is never shown.
export const serviceNow = (breaker, elapsed) => Date.parse(breaker.now) + elapsed;

export function stateWords(breaker) {
  if (breaker.override) return `Forced ${breaker.state}`;
  return breaker.state === 'closed' && breaker.admit_percent < 100 ? 'Recovering' : STATE_WORDS[breaker.state];
}

export const stateMark = (breaker) => el('span', { class: `mark state ${breaker.override ? 'forced' : ''}` }, stateWords(breaker));

// Each answer is a few words to take in at a glance, and a note. One that is not known is left out.
export function story(breaker, elapsed, latestIncident) {
  return { since: since(breaker, serviceNow(breaker, elapsed), latestIncident), who: who(breaker), why: why(breaker), next: next(breaker, elapsed) };
}

export function answerList(answers, questions = {}) {
  return el('dl', {}, Object.entries(answers).map(([key, answer]) => answer && el('div', { class: key in questions ? key : '', 'data-key': key },
    el('dt', {}, questions[key] ?? key), el('dd', {}, el('strong', {}, answer.brief), ' ', el('small', {}, answer.note)))));
}

function since(breaker, now, incident) {
  const lasting = (what, began) => ({ brief: `${what} for ${duration(now - began)}`, note: `since ${moment(began, now)} ${timeZone(began)}` });
  // When the circuit last closed says nothing of when this trouble began.
  if (isClosedButUnwell(breaker) && !breaker.override && incident && !incident.ended_at) return lasting('Losing calls', Date.parse(incident.started_at));
  return lasting(condition(breaker), Date.parse(hasTripped(breaker) ? breaker.down_since : breaker.since));
}

function condition(breaker) {
  if (breaker.override) return 'Forced';
  if (breaker.state === 'closed') return 'Closed';
  return breaker.health === 'down' ? 'Down' : 'Limited';
}

// Callers that hang make no more calls, so a share of the calls would make a hang look small.
export const extent = ({ health_reason: reason, lost_percent: lost, policy }) =>
  (reason === 'hanging' ? 'hung calls are counted together, not by instance' : `${number(lost)}% of calls lost in the last ${policy.window}`);

function who(breaker) {
  const { health, state, members, admit_percent: admitted } = breaker;
  if (!members || (health === 'ok' && members.failing_count === 0)) return null;
  const note = extent(breaker);
  if (state !== 'closed' || admitted < 100 || members.failing_count === members.count) return { brief: 'The whole fleet', note };
  if (members.failing_count === 0) return { brief: 'Across the fleet', note };
  const listed = members.failing.slice(0, NAMES_IN_BRIEF).map(instanceName);
  const others = members.failing_count - listed.length;
  return {
    brief: listed.join(', ') + (others > 0 ? ` and ${number(others)} more` : ''),
    note: `${number(members.failing_count)} of ${plural(members.count, 'instance')}; ${note}`,
  };
}

function why(breaker) {
  const { override, trip, policy, window: counts } = breaker;
  if (override) return { brief: override.reason, note: `by ${override.actor}${tokenNote(override)}${override.standing ? `; standing, on ${override.match}` : ''}` };
  const withKinds = (kinds, note) => [topKinds(kinds), note].filter(Boolean).join(' · ');
  if (hasTripped(breaker)) {
    // The limit's latest cause says more than the trip, which may be long past.
    if (breaker.state === 'half_open' && isLimited(breaker) && limitCause(breaker)) {
      return { brief: limitCause(breaker), note: withKinds(counts.kinds, 'that is what last cut the limit') };
    }
    if (!trip || trip.cause === 'forced') return { brief: 'It was forced open', note: 'and has not closed since' };
    return { brief: sentence(trip.summary), note: TRIP_NOTES[trip.cause] ?? `tripped by the ${trip.cause} rule` };
  }
  const note = withKinds(counts.kinds, `in the last ${policy.window}`);
  if (breaker.health_reason === 'hanging') return { brief: `${plural(breaker.hanging_calls, 'call')} not finishing`, note: topKinds(counts.kinds) };
  const { succeeded, failed, refused } = outcomes(counts);
  const finished = succeeded + failed;
  if (finished === 0) return { brief: refused > 0 ? `${plural(refused, 'call')} refused` : 'No call finished', note };
  return { brief: `${number(failed)} of ${plural(finished, 'call')} failed (${number((100 * failed) / finished)}%)`, note };
}

function next(breaker, elapsed) {
  if (breaker.override) return endOfOverride(breaker, elapsed);
  if (isClosedButUnwell(breaker) && !breaker.ramp) return null;
  const answer = nextIfEnforced(breaker, elapsed);
  if (!breaker.shadow) return answer;
  return { brief: answer.brief.replace('admitted', 'would be admitted').replace('Held', 'Would be held'), note: 'shadow mode: no call is really refused' };
}

function nextIfEnforced(breaker, elapsed) {
  if (breaker.state === 'closed' && !breaker.ramp && hasQuota(breaker)) return heldByQuota(breaker);
  return breaker.adaptive ? nextLimit(breaker, elapsed) : nextStep(breaker, elapsed);
}

function nextStep(breaker, elapsed) {
  const { policy, probes, ramp } = breaker;
  if (breaker.state === 'open') {
    const wait = (breaker.next_probe_ms ?? 0) - elapsed;
    return { brief: wait > 0 ? `Next probe in ${countdown(wait)}` : 'A probe is due', note: 'calls are refused until one succeeds' };
  }
  if (breaker.state === 'half_open') {
    const flying = probes.in_flight.length;
    return {
      brief: flying ? `${plural(flying, 'probe')} in flight` : 'The next call will probe',
      note: `closes after ${plural(Math.max(1, policy.probe_successes - probes.successes), 'successful probe')}`,
    };
  }
  if (ramp) {
    const shortened = ramp.shortened ? `; the ramp is ${countdown(ramp.length_ms)}, not ${policy.ramp}, since it never outlasts the outage` : '';
    return { brief: `${breaker.admit_percent}% of calls admitted`, note: `all of them in ${countdown(ramp.left_ms - elapsed)}${shortened}` };
  }
  return { brief: 'Calls go through', note: policy.failure_percent ? `opens at ${policy.failure_percent}% failures` : '' };
}

function nextLimit(breaker, elapsed) {
  const { state, policy, next_probe_ms: pause = 0 } = breaker;
  if (pause > elapsed) return { brief: `Calls resume in ${countdown(pause - elapsed)}`, note: 'the dependency asked for that wait; a few follow as probes' };
  if (isLimited(breaker)) return heldByController(breaker);
  if (state !== 'closed') return { brief: 'The next call will probe', note: 'more are admitted while they succeed' };
  return { brief: 'Calls go through', note: policy.failure_percent ? `limited if over ${policy.failure_percent}% fail, or they queue or are throttled` : '' };
}

function endOfOverride(breaker, elapsed) {
  const { expires_at: expiry, standing } = breaker.override;
  const afterOpen = breaker.adaptive ? 'a rising number is admitted' : 'it probes';
  return {
    brief: expiry ? `Expires in ${countdown(Date.parse(expiry) - serviceNow(breaker, elapsed))}` : `Stays until ${standing ? 'ended, on the list' : 'released'}`,
    note: breaker.state === 'open' ? `every call is refused; then ${afterOpen}` : `every call is admitted${hasQuota(breaker) ? ', up to the rate_limit' : ''}; then the rules apply`,
  };
}
