// What is wrong with the service itself, though the page is live: a store that was lost, config files that differ, and messages that do not arrive.
import { byId, el, patch } from './dom.js';
import { dated, plural, sentence } from './format.js';

export function renderWarnings({ status }) {
  const failing = (status?.notify ?? []).filter((receiver) => receiver.failing_since);
  patch(byId('warnings'), status?.store_wiped_at && wiped(status.store_wiped_at),
    status?.policy_warning && warning('policies', 'The policies are not those of the config file.', `${sentence(status.policy_warning)}.`), failing.map(undelivered));
}

const warning = (key, title, ...text) => el('p', { class: 'warning', 'data-key': key }, el('strong', {}, title), ' ', text);

const wiped = (at) => warning('wiped', `The store lost its data at ${dated(Date.parse(at))}.`,
  'Overrides, live edits and history from before then are gone. The service’s log names each override that was lost.');

const undelivered = ({ name, format, failing_since: since, error, pending }) =>
  warning(`receiver ${name}`, `Notifications to “${name}” (${format}) are failing.`,
    `Since ${dated(Date.parse(since))}: ${error}. `, pending > 0 && `${plural(pending, 'update')} waiting; breakerd keeps trying.`);
