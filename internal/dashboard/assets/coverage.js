// What a new standing override would do, worked out before it is set.
import { listWorst } from './api.js';
import { dated, number, parseDuration, plural } from './format.js';
import { covers } from './limits.js';

const NAMES_SHOWN = 3;
// From this many breakers on, a slip of the hand is an outage.
const MANY = 10;

// Resolves to the words to show; and either a mistake in the form, or perhaps a question that must be answered first.
export async function coverage({ match, state, starts_at: start, duration }, status, now) {
  const pattern = match.trim();
  const from = start ? Date.parse(start) : now;
  if (!pattern) return { text: '' };
  if (!/^[\w.:*-]+$/.test(pattern)) return { mistake: 'A pattern has only letters, digits and . _ : -, with * for any run of them.' };
  if (!covers(status, pattern)) return { mistake: `Your token may act only on ${status.match.join(', ')}.` };
  if (from < now) return { mistake: `The start, ${dated(from)}, has passed. Leave it empty to start now.` };

  const until = duration === 'forever' ? 'until it is ended' : `until ${dated(from + parseDuration(duration))}`;
  const when = `It lasts from ${start ? dated(from) : 'now'} ${until}.`;
  const found = await listWorst({ match: pattern, limit: NAMES_SHOWN }).catch(() => null);
  if (!found) return { text: `The service did not say what it covers. ${when}`, question: 'Set it all the same' };
  const count = found.totals.open + found.totals.half_open + found.totals.closed + (found.unread ?? 0);
  if (count === 0) return { text: `No breaker fits it now, so check the spelling. ${when}`, question: 'Set it for names to come' };
  const names = found.breakers.map(({ name }) => name).join(', ') + (count > NAMES_SHOWN ? ` and ${number(count - NAMES_SHOWN)} more` : '');
  const isAll = /^\*+$/.test(pattern);
  return {
    text: `It covers ${isAll ? 'every breaker, ' : ''}${plural(count, 'breaker')} now: ${names}. ${when}`,
    question: (isAll || count >= MANY) && `Yes, force ${plural(count, 'breaker')} ${state}`,
  };
}
