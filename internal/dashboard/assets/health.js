// A breaker's health and its marks. The service works the health out; the page only shows it.
import { el } from './dom.js';
import { number } from './format.js';

export const HEALTH_WORDS = { ok: 'OK', degraded: 'Degraded', down: 'Down', unknown: 'Unknown' };
const KINDS_IN_BRIEF = 3;

export const healthBadge = ({ health }) => el('span', { class: `badge health ${health}` }, HEALTH_WORDS[health]);

export const shadowMark = ({ shadow }) =>
  shadow && el('span', { class: 'mark shadow', title: 'Calls are made even when the breaker would refuse them' }, 'Shadow');

// Gives [kind, failures] pairs, commonest first.
export const rankKinds = (kinds = {}) => Object.entries(kinds).sort(([a, m], [b, n]) => n - m || a.localeCompare(b));

export const topKinds = (kinds) =>
  rankKinds(kinds).slice(0, KINDS_IN_BRIEF).map(([kind, failures]) => `${kind} ${number(failures)}`).join(', ');

// What really happened to some calls. In shadow mode, the service also counts those that it let through as refused.
export function outcomes({ successes, failures, refused, shadowed = { refused: 0, successes: 0, failures: 0 } }) {
  return {
    succeeded: successes + shadowed.successes,
    failed: failures + shadowed.failures,
    refused: refused - shadowed.refused,
    wouldRefuse: shadowed.refused,
  };
}
