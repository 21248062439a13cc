// The cards beside the chart: the mode and its limits, instances, the latest calls, latency and the policy.
import { el } from './dom.js';
import { duration, number, parseDuration, plural, rate, sentence } from './format.js';
import { rankKinds } from './health.js';
import { hasQuota } from './limits.js';
import { instanceName } from './story.js';

const SOURCE_WORDS = { default: 'default', code: 'code', file: 'config file', live: 'live edit' };
// For these fields zero is an amount; for the rest it turns a rule off.
const ZERO_IS_AN_AMOUNT = new Set(['consecutive_for', 'min_calls']);
// Each process keeps its own values of these, and does not tell the service.
const PER_PROCESS = new Set(['call_timeout', 'max_concurrent']);
// A list that scrolls must be within the keyboard's reach.
const NAMES_WITHOUT_SCROLLING = 4;

export const facts = (breaker) => [
  conflict(breaker), mode(breaker), quota(breaker), instances(breaker), kindsCard(breaker.recent.kinds),
  rankedCard('refusals', 'Reasons for refusal', breaker.recent.refusals), recentCalls(breaker), latency(breaker), policy(breaker),
];

const card = (key, title, ...content) => el('section', { class: `card ${key}`, 'data-key': key }, el('h2', {}, title), content);

function figures(values) {
  return el('dl', { class: 'figures' }, Object.entries(values).map(([label, value]) => el('div', {}, el('dt', {}, label), el('dd', {}, value))));
}

export function names(colour, list) {
  return el('ul', { class: `names ${colour}`, tabindex: list.length > NAMES_WITHOUT_SCROLLING ? 0 : -1 },
    list.map((name) => el('li', { 'data-key': name }, instanceName(name))));
}

function rankedCard(key, title, counts) {
  const ranked = rankKinds(counts);
  return ranked.length > 0 && card(key, title, el('ul', { class: 'ranked' }, ranked.map(([label, count]) => el('li', { 'data-key': label },
    el('code', {}, label), el('meter', { value: count, max: ranked[0][1], 'aria-hidden': true }), el('b', {}, number(count))))));
}

export const kindsCard = (kinds) => rankedCard('kinds', 'Kinds of failure', kinds);

function mode(breaker) {
  const { adaptive, policy: values } = breaker;
  return card('mode', `${sentence(breaker.mode)} mode`,
    adaptive && figures({
      'Its limit': adaptive.limit_per_second ? `${rate(adaptive.limit_per_second)}/s` : 'None',
      Wanted: `${rate(adaptive.demand_per_second)}/s`,
      Served: `${rate(adaptive.served_per_second)}/s`,
    }),
    el('small', {}, `${sentence(breaker.mode_reason)}.`,
      adaptive && ` Wanted and served are of the last few seconds. A call is stuck after ${number(adaptive.hang_after_ms / 1000)}s${parseDuration(values.hang_after) ? '' : ', which is learned'}.`));
}

function quota(breaker) {
  if (!hasQuota(breaker)) return null;
  const { policy: values, recent } = breaker;
  return card('quota', 'Quota',
    figures({ 'Rate limit': values.rate_limit, 'Max wait': parseDuration(values.max_wait) ? values.max_wait : 'None', Refused: number(recent.refusals?.rate_limit ?? 0) }),
    el('small', {}, `For the whole fleet. Its refusals, here of the last ${duration(recent.length_ms)}, do not count against health.`));
}

function instances({ state, members, probes, policy: { quorum_percent: quorum, probes: slots } }) {
  const locallyOpen = members.cut_off ?? [];
  const unlisted = members.failing_count - members.failing.length;
  // An instance that is refused its calls has none that fail, so "0 failing" would mislead.
  const count = members.failing_count > 0 ? `${number(members.failing_count)} of ${number(members.count)} failing` : plural(members.count, 'instance');
  return card('instances', 'Instances',
    el('p', {}, el('strong', {}, count), ' ', state === 'closed' && quorum > 0 && el('small', {}, `(the circuit opens only if over ${quorum}% are failing)`)),
    names('open', members.failing.filter((name) => !locallyOpen.includes(name))),
    locallyOpen.length > 0 && el('div', { class: 'locally-open' }, el('small', {}, 'These have stopped their own calls:'), names('open', locallyOpen)),
    el('p', { class: 'muted' }, unlisted > 0 && `and ${number(unlisted)} more`),
    probes.in_flight.length > 0 && [
      el('p', {}, el('strong', {}, `Probing: ${probes.in_flight.length} of ${plural(slots, 'slot')}`)),
      names('half_open', probes.in_flight),
    ]);
}

function recentCalls({ recent, shadow, hanging_calls: stuck }) {
  return card('recent', `The last ${duration(recent.length_ms)}`, figures({
    Succeeded: number(recent.succeeded),
    Failed: number(recent.failed),
    Refused: number(recent.refused),
    ...((shadow || recent.would_refuse) && { 'Would be refused': number(recent.would_refuse ?? 0) }),
    ...(stuck && { 'Stuck now': number(stuck) }),
  }));
}

function latency({ latency: measured }) {
  if (!measured) return card('latency', 'Latency', el('p', { class: 'muted' }, 'No successful call has been timed lately.'));
  return card('latency', 'Latency',
    figures({ p50: `${number(measured.p50_ms)} ms`, p99: `${number(measured.p99_ms)} ms`, 'Calls timed': number(measured.calls) }),
    el('p', {}, 'Suggested ', el('code', {}, `call_timeout = ${measured.suggested_call_timeout}`), ' (2 × p99)'));
}

function policyValue(field, value) {
  if (value === undefined) return 'not set';
  if (typeof value === 'boolean') return value ? 'on' : 'off';
  if (Number.parseFloat(value) === 0 && !ZERO_IS_AN_AMOUNT.has(field)) return 'off';
  return field.endsWith('_percent') ? `${value}%` : String(value);
}

function table(headings, rows) {
  return el('table', {}, el('thead', {}, el('tr', {}, headings.map((text) => el('th', { scope: 'col' }, text)))), el('tbody', {}, rows));
}

const fieldRow = (field, kind, ...cells) =>
  el('tr', { class: kind, 'data-key': field }, el('th', { scope: 'row' }, field), cells.map((cell) => el('td', {}, cell)));

// What someone chose comes before the defaults, and among each what counts comes before what is ignored.
function policy({ policy: values, policy_sources: sources, adaptive }) {
  const isDefault = (field) => sources[field] === 'default';
  const isIgnored = (field) => Boolean(adaptive?.ignored_fields.includes(field));
  const fields = Object.keys(values).sort((a, b) => isDefault(a) - isDefault(b) || isIgnored(a) - isIgnored(b));
  const row = (field) => {
    if (isDefault(field) && PER_PROCESS.has(field)) return fieldRow(field, 'muted', 'set per process', 'code, if at all');
    const value = policyValue(field, values[field]);
    return fieldRow(field, isDefault(field) ? 'muted' : 'chosen',
      isIgnored(field) ? [el('s', {}, value), ' ignored'] : value, SOURCE_WORDS[sources[field]]);
  };
  return card('policy', 'Policy', adaptive && el('small', {}, 'Adaptive mode replaces the fields marked ignored.'),
    table(['Field', 'Value', 'Source'], fields.map(row)));
}

function conflict({ policy_conflict: policies }) {
  if (!policies) return null;
  const { in_force: inForce, other } = policies;
  const differing = Object.keys({ ...inForce, ...other }).filter((field) => inForce[field] !== other[field]);
  return card('conflict', 'Conflicting policies in code',
    el('p', {}, 'Instances have different policies in their code, as in a rolling deploy. The one in force stays until none has reported it for a minute.'),
    table(['Field', 'In force', 'Other'], differing.map((field) =>
      fieldRow(field, '', policyValue(field, inForce[field]), policyValue(field, other[field])))));
}
