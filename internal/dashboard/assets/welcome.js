// What the list says while there is no breaker.
import { copyable } from './copy.js';
import { notice } from './notice.js';

export function welcome(status) {
  if (status?.store_wiped_at) return notice('The store was lost', 'Each breaker comes back, closed, when an application next uses it.');
  const name = status?.match?.[0].replaceAll('*', 'example') ?? 'example';
  const url = new URL(`v1/breakers/${name}/outcomes`, location.origin + location.pathname).href.replaceAll("'", '%27');
  const token = status?.token ? ' -H "Authorization: Bearer $BREAKERD_TOKEN"' : '';
  return notice('No breakers yet',
    ['A breaker appears here when an application first uses it. To see one now, report a call from a terminal',
      token ? ', with a client’s or an operator’s token in BREAKERD_TOKEN:' : ':'],
    copyable('Copy the command', `curl '${url}'${token} -H 'Content-Type: application/json' -d '{"outcome":"success"}'`));
}
