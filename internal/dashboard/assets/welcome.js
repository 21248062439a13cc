// What the list says while there is no breaker.
import { copyable } from './copy.js';
import { el } from './dom.js';

export function welcome(status) {
  const url = new URL('v1/breakers/example/outcomes', location.origin + location.pathname).href.replaceAll("'", '%27');
  const token = status?.token ? ' -H "Authorization: Bearer $BREAKERD_TOKEN"' : '';
  return el('div', { class: 'notice', 'data-key': 'welcome' },
    el('h2', {}, 'No breakers yet'),
    el('p', {}, 'A breaker appears here when an application first uses it. To see one now, report a call from a terminal',
      token ? ', with a client’s or an operator’s token in BREAKERD_TOKEN:' : ':'),
    copyable('Copy the command', `curl '${url}'${token} -H 'Content-Type: application/json' -d '{"outcome":"success"}'`));
}
