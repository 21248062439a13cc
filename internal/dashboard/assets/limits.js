// What the fleet is held to: adaptive mode's limit, and the policy's rate_limit.
import { parseDuration, plural, rate } from './format.js';

// The signs that cut adaptive mode's limit.
const LIMIT_WORDS = {
  failure_percent: 'Calls were failing',
  throttled: 'The dependency throttled its callers',
  backlog: 'Calls were queueing',
  stuck_calls: 'Calls got no answer',
  instances_cut_off: 'Most instances were locally open',
};

export const isLimited = ({ adaptive, override }) => Boolean(adaptive?.limit_per_second) && !override;
export const limitCause = ({ adaptive }) => LIMIT_WORDS[adaptive.limited_by];
export const hasQuota = ({ policy }) => Number.parseInt(policy.rate_limit, 10) > 0;
export const quotaRefusals = ({ window: counts }) => counts.refusals?.rate_limit ?? 0;
export const maxWait = ({ policy }) => parseDuration(policy.max_wait) > 0 && policy.max_wait;

export function heldByController({ state, adaptive }) {
  const limit = rate(adaptive.limit_per_second);
  const wanted = `of ${rate(adaptive.demand_per_second)} wanted`;
  return {
    brief: `Held to ${limit} ${limit === '1' ? 'call' : 'calls'} a second`,
    note: state === 'open' ? `${wanted}, as probes; more as soon as they succeed` : `${wanted}; more while they succeed`,
  };
}

export function heldByQuota(breaker) {
  const { policy } = breaker;
  const refused = quotaRefusals(breaker);
  const waits = maxWait(breaker) ? `; a call waits up to ${policy.max_wait}` : '';
  if (refused === 0) return { brief: 'Calls go through', note: `up to the rate_limit of ${policy.rate_limit}${waits}` };
  return {
    brief: `Held to its rate_limit of ${policy.rate_limit}`,
    note: `${plural(refused, 'call')} refused for it in the last ${policy.window}${waits}`,
  };
}
