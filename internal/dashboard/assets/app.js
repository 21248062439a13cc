// Wires the feed to the pages.
import { BreakerPage } from './breaker.js';
import { CONNECTION_WORDS, renderConnection } from './connection.js';
import { Feed } from './feed.js';
import { ListPage } from './list.js';
import { currentRoute } from './route.js';
import { SignIn } from './signin.js';
import { startTheme } from './theme.js';

// Countdowns run between polls.
const TICK_MS = 500;

startTheme();
const feed = new Feed(render);
const listPage = new ListPage(feed);
const breakerPage = new BreakerPage(feed);
const signIn = new SignIn(navigate);
let page;

function navigate() {
  const route = currentRoute();
  page = route.breaker ? breakerPage : listPage;
  page.enter(route);
  feed.follow(() => page.load());
  render();
}

function render() {
  const { connection } = feed;
  for (const each of [listPage, breakerPage]) each.element.hidden = each !== page || connection === 'signed-out';
  renderConnection(feed);
  signIn.render(feed);
  page.render(feed);
  const title = [connection === 'live' ? page.title(feed) : CONNECTION_WORDS[connection], 'breakerd'].filter(Boolean).join(' · ');
  if (document.title !== title) document.title = title;
}

window.addEventListener('hashchange', () => {
  navigate();
  scrollTo(0, 0);
  // The link that was followed has gone, so the keyboard starts again from the top of the new page.
  page.element.focus({ preventScroll: true });
});
setInterval(() => document.hidden || render(), TICK_MS);
navigate();
