// Puts a breaker into words: its state, since when, why, and what happens next.
import { el } from './dom.js';
import { countdown, duration, moment, number, plural, sentence, share, timeZone } from './format.js';

export const STATE_WORDS = { open: 'Open', half_open: 'Half-open', closed: 'Closed' };

export const hasTripped = (breaker) => breaker.state !== 'closed' && !breaker.override;
export const instanceName = (name) => name || '(unnamed)';

// The service's time, run forward by the monotonic clock. This host's own time is never read.
export const serviceNow = (breaker, elapsed) => Date.parse(breaker.now) + elapsed;

// Calls still running count, as they do in the service's own rates.
const callsIn = (counts) => Math.max(counts.successes + counts.failures, counts.started - counts.ignored);

export function tone(breaker) {
  if (breaker.override) return 'forced';
  return breaker.state === 'closed' && breaker.admit_percent < 100 ? 'recovering' : breaker.state;
}

export function stateWords(breaker) {
  if (breaker.override) return `Forced ${breaker.state}`;
  if (tone(breaker) === 'recovering') return 'Recovering';
  return STATE_WORDS[breaker.state] + (breaker.policy.shadow && hasTripped(breaker) ? ' (shadow)' : '');
}

export const badge = (breaker) => el('span', { class: `badge ${tone(breaker)}` }, stateWords(breaker));

// Each of the three answers is a few words to take in at a glance, and a note.
export function story(breaker, elapsed) {
  return { since: since(breaker, serviceNow(breaker, elapsed)), why: why(breaker), next: next(breaker, elapsed) };
}

function since(breaker, now) {
  const began = Date.parse(hasTripped(breaker) ? breaker.down_since : breaker.since);
  return { brief: `${condition(breaker)} for ${duration(now - began)}`, note: `since ${moment(began, now)} ${timeZone(began)}` };
}

function condition(breaker) {
  if (breaker.override) return 'Forced';
  if (breaker.state === 'closed') return 'Closed';
  return breaker.adaptive && breaker.state === 'half_open' ? 'Limited' : 'Down';
}

function why(breaker) {
  const { override, trip, policy, window: counts } = breaker;
  if (override) return { brief: override.reason, note: `by ${override.actor}${tokenNote(override)}` };
  if (hasTripped(breaker)) {
    if (!trip || trip.cause === 'forced') return { brief: 'It was forced open', note: 'and has not closed since' };
    if (trip.cause === 'instances_cut_off') return { brief: sentence(trip.summary), note: 'which is a quorum, so the whole fleet followed' };
    return { brief: sentence(trip.summary), note: `tripped by the ${trip.cause} rule` };
  }
  const calls = callsIn(counts);
  const brief = calls ? `${number(counts.failures)} of ${plural(calls, 'call')} failed (${number(counts.failure_percent)}%)` : 'No calls';
  return { brief, note: `in the last ${policy.window}` };
}

export const tokenNote = ({ actor, token }) => (token && token !== actor ? ` (token ${token})` : '');

function next(breaker, elapsed) {
  if (breaker.override) return endOfOverride(breaker, elapsed);
  const { policy, probes } = breaker;
  const meanwhile = (effect) => (policy.shadow ? 'shadow mode: no call is really refused' : effect);
  if (breaker.adaptive) {
    const { brief, note } = nextShare(breaker, elapsed);
    return { brief, note: meanwhile(note) };
  }
  if (breaker.state === 'open') {
    const wait = (breaker.next_probe_ms ?? 0) - elapsed;
    return { brief: wait > 0 ? `Next probe in ${countdown(wait)}` : 'A probe is due', note: meanwhile('calls are refused until one succeeds') };
  }
  if (breaker.state === 'half_open') {
    const flying = probes.in_flight.length;
    return {
      brief: flying ? `${plural(flying, 'probe')} in flight` : 'The next call will probe',
      note: meanwhile(`closes after ${plural(Math.max(1, policy.probe_successes - probes.successes), 'successful probe')}`),
    };
  }
  if (breaker.admit_percent < 100) return { brief: `${breaker.admit_percent}% of calls admitted`, note: meanwhile('and rising to 100%') };
  return { brief: 'Calls go through', note: meanwhile(policy.failure_percent ? `opens at ${policy.failure_percent}% failures` : '') };
}

function nextShare({ state, adaptive, policy, next_probe_ms: pause = 0 }, elapsed) {
  if (pause > elapsed) return { brief: `Calls resume in ${countdown(pause - elapsed)}`, note: 'all are refused until then; a few follow as probes' };
  const notes = {
    open: 'as probes; more as soon as they succeed',
    half_open: 'more while they succeed, fewer if they fail',
    closed: policy.failure_percent ? `fewer once over ${policy.failure_percent}% fail` : '',
  };
  return { brief: `${share(adaptive.share_percent)} of calls admitted`, note: notes[state] };
}

function endOfOverride(breaker, elapsed) {
  const { expires_at: expiry } = breaker.override;
  return {
    brief: expiry ? `Expires in ${countdown(Date.parse(expiry) - serviceNow(breaker, elapsed))}` : 'Stays until released',
    note: breaker.state === 'open' ? `every call is refused; then ${breaker.adaptive ? 'a rising share is admitted' : 'it probes'}` : 'every call is admitted; then the rules apply',
  };
}
