// Says how far the page can be trusted: the masthead's status, and the banner during a fault.
import { byId, el, patch } from './dom.js';
import { duration } from './format.js';

const LAGGING_MS = 5000;

export const CONNECTION_WORDS = {
  connecting: 'Connecting',
  live: 'Live',
  waking: 'Catching up',
  stale: 'Stale',
  busy: 'Busy',
  disconnected: 'Disconnected',
  blocked: 'Blocked by a proxy',
  'signed-out': 'Signed out',
};

export function renderConnection(feed) {
  const { connection, status, data, age } = feed;
  const lagging = data && (connection !== 'live' || age > LAGGING_MS);
  document.body.dataset.connection = connection;
  patch(byId('standing'), status && el('span', { title: `breakerd ${status.version}, store ${status.store}` },
    `namespace ${status.namespace}`, status.token && ` · ${status.token} (${status.role}${status.match ? `, only ${status.match.join(', ')}` : ''})`));
  patch(byId('connection'),
    el('span', { class: `connection ${connection}` }, CONNECTION_WORDS[connection], lagging && ` · ${duration(age)} old`));
  patch(byId('banner'), banner(feed));
}

// The banner is an alert, so it holds nothing that ticks: a screen reader would repeat it.
function banner({ connection, status, data, error }) {
  const aftermath = `${data ? 'This is the last known state. ' : ''}Retrying.`;
  if (connection === 'stale') {
    return el('p', { class: 'stale' }, el('strong', {}, 'Stale: breakerd answers, but its store is down. '),
      `${status ? `It cannot read ${status.store}, so ` : ''}applications rely on their local circuits. ${aftermath}`);
  }
  if (connection === 'busy') return el('p', { class: 'stale' }, el('strong', {}, 'Busy: breakerd has too many lists to make. '), aftermath);
  if (connection === 'waking') {
    return el('p', { class: 'disconnected' }, el('strong', {}, 'Catching up: this tab was asleep. '), 'This is the last known state.');
  }
  if (connection === 'blocked') {
    return el('p', { class: 'disconnected' }, el('strong', {}, `A proxy in front of breakerd answered with ${error?.message ?? 'a refusal'}. `),
      `Reload the page to sign in to it. This says nothing about breakerd or your applications. ${aftermath}`);
  }
  if (connection === 'live' && status.store_read_only) {
    return el('p', { class: 'stale' }, el('strong', {}, 'The store takes no writes. '),
      'Overrides hold, but nothing is counted and nothing can be changed. Applications rely on their local circuits.');
  }
  return connection === 'disconnected' && el('p', { class: 'disconnected' }, el('strong', {}, 'Disconnected: this page cannot reach breakerd. '),
    `If the service is down, applications rely on their local circuits. ${aftermath}`);
}
