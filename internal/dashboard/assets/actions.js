// Force, release and reset: what each does, and its button.
import { force, release, reset } from './api.js';
import { el } from './dom.js';
import { hasQuota } from './limits.js';

export const ACTIONS = {
  release: {
    label: 'Release',
    offered: ({ override }) => override && !override.standing,
    effect: (breaker) => `The override ends. ${afterRelease(breaker)}`,
    send: release,
  },
  'force-open': {
    label: 'Force open',
    expires: true,
    dangerous: true,
    offered: () => true,
    effect: (breaker) => `Every instance will refuse every call to this dependency until the override expires or is released.${replaces(breaker)}`,
    send: (breaker, body) => force(breaker, { ...body, state: 'open' }),
  },
  'force-closed': {
    label: 'Force closed',
    expires: true,
    dangerous: true,
    offered: () => true,
    effect: (breaker) => `Every instance will send every call to this dependency, even if they all fail, until the override expires or is released.${keepsQuota(breaker)}${replaces(breaker)}`,
    send: (breaker, body) => force(breaker, { ...body, state: 'closed' }),
  },
  reset: {
    label: 'Reset',
    offered: (breaker) => !breaker.override,
    effect: ({ adaptive }) => (adaptive
      ? 'The breaker closes and admits every call at once. It limits them again if they fail, queue or are throttled.'
      : 'The breaker closes at once, with no probe and no ramp, and its window is emptied. The rules can open it again.'),
    send: reset,
  },
};

const keepsQuota = (breaker) => (hasQuota(breaker) ? ` The rate_limit of ${breaker.policy.rate_limit} still holds.` : '');

function replaces({ override }) {
  if (!override) return '';
  return override.standing ? ` For this breaker, that beats the standing override by ${override.actor}.` : ` This replaces the override by ${override.actor}.`;
}

function afterRelease({ state, adaptive, upcoming_overrides: upcoming = [] }) {
  const next = upcoming.find(({ status }) => status === 'active');
  if (next) return `The standing override on ${next.match} then forces the breaker ${next.state}.`;
  if (adaptive) {
    return state === 'open'
      ? 'The breaker goes half-open: the fleet is held to a rate, which rises while calls succeed.'
      : 'The breaker stays closed, and limits calls if they fail, queue or are throttled.';
  }
  return state === 'open'
    ? 'The breaker goes half-open, and closes once a probe succeeds.'
    : 'The breaker stays closed with an empty window, and the rules apply again.';
}

export function obstacle({ status, connection }) {
  if (status.role !== 'operator') return `Token “${status.token}” has the ${status.role} role. Forcing, releasing and resetting need an operator's token.`;
  if (connection === 'stale') return 'Nothing can be changed while the store is down.';
  if (connection === 'waking') return 'Nothing can be changed until the page has caught up.';
  if (connection !== 'live' && connection !== 'busy') return 'Nothing can be changed while the service is out of reach.';
  return '';
}

// aria-disabled, unlike disabled, lets a button keep the focus through a fault.
export function actionBar(breaker, feed) {
  const why = obstacle(feed);
  const offered = Object.entries(ACTIONS).filter(([, action]) => action.offered(breaker));
  return el('footer', {},
    offered.map(([key, { label }]) => el('button', {
      'data-key': key, value: key, class: key === 'release' ? 'primary' : '', 'aria-disabled': why !== '', 'aria-describedby': 'obstacle',
    }, `${label}…`)),
    el('p', { id: 'obstacle', class: 'muted' }, why));
}
