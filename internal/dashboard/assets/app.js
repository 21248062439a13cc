// Wires the feed to the pages.
import { BreakerPage } from './breaker.js';
import { CONNECTION_WORDS, renderConnection } from './connection.js';
import { startCopying } from './copy.js';
import { ActionDialog } from './dialog.js';
import { byId, keepingFocus } from './dom.js';
import { Feed } from './feed.js';
import { IncidentPage } from './incident.js';
import { IncidentsPage } from './incidents.js';
import { ListPage } from './list.js';
import { currentRoute } from './route.js';
import { SignIn } from './signin.js';
import { startTheme } from './theme.js';
import { announce } from './toast.js';
import { renderWarnings } from './warnings.js';

// Countdowns run between polls.
const TICK_MS = 500;

startTheme();
startCopying(announce);
const feed = new Feed(render);
const dialog = new ActionDialog(feed);
const listPage = new ListPage(feed, dialog);
const breakerPage = new BreakerPage(feed, dialog);
const incidentsPage = new IncidentsPage(feed);
const incidentPage = new IncidentPage();
const signIn = new SignIn({
  onSignIn: navigate,
  onSignOut() {
    announce('');
    feed.signOut();
  },
});
let page;

function pageFor(route) {
  if (route.breaker) return breakerPage;
  if (route.incident) return incidentPage;
  return route.page === 'incidents' ? incidentsPage : listPage;
}

function navigate() {
  const route = currentRoute();
  page = pageFor(route);
  const aboutIncidents = page === incidentsPage || page === incidentPage;
  byId('to-breakers').setAttribute('aria-current', !aboutIncidents);
  byId('to-incidents').setAttribute('aria-current', aboutIncidents);
  feed.follow(page.enter(route));
  render();
}

function render() {
  keepingFocus(draw);
}

function draw() {
  const { connection } = feed;
  for (const each of [listPage, breakerPage, incidentsPage, incidentPage]) each.element.hidden = each !== page || connection === 'signed-out';
  if (connection === 'signed-out') dialog.close();
  renderConnection(feed);
  renderWarnings(feed);
  page.render(feed);
  dialog.render();
  signIn.render(feed);
  const title = [connection === 'live' ? page.title(feed) : CONNECTION_WORDS[connection], 'breakerd'].filter(Boolean).join(' · ');
  if (document.title !== title) document.title = title;
}

window.addEventListener('hashchange', () => {
  scrollTo(0, 0);
  navigate();
  // The link that was followed has gone, so the keyboard starts again from the top of the new page.
  if (!page.element.contains(document.activeElement) || ![listPage, incidentsPage].includes(page)) page.element.focus({ preventScroll: true });
});
setInterval(() => document.hidden || render(), TICK_MS);
navigate();
