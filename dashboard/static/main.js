// The frame around the views: routing, logging in, the theme, and notices.

import { get, session, setToken, token } from './lib/client.js';
import { byId, fill, forgetColours, h } from './lib/dom.js';
import { timeOfDay } from './lib/format.js';
import { kinds, loadKinds } from './lib/kinds.js';
import { connect, disconnect, listen, live } from './lib/live.js';
import { chosenRange, current, href } from './lib/route.js';
import { empty, runClocks } from './parts/bits.js';
import { showFaults } from './parts/faults.js';
import { eventView } from './views/event.js';
import { eventsView, problemsView } from './views/lists.js';
import { loginView } from './views/login.js';
import { loopView } from './views/loop.js';
import { loopsView } from './views/loops.js';

const root = byId('page');
let showing = new AbortController();
let loggedOut = false;
let lastPath = current().path;
/** @type {Status | undefined} */
let status;

/** The view of each section, and of one item in it. @type {Map<string, ((page: Page) => void)[]>} */
const views = new Map([['', [loopsView]], ['loops', [loopsView, loopView]], ['problems', [problemsView]], ['events', [eventsView, eventView]]]);

function render() {
  if (current().section === 'login') {
    const given = current().query.get('token') ?? '';
    history.replaceState(null, '', '#/');
    logIn(given);
    return;
  }
  if (loggedOut) return;
  if (!kinds.length) {
    loadKinds().then(() => kinds.length && render());
    return;
  }
  const { path, section, id, query } = current();
  const control = document.activeElement?.getAttribute('name');
  showing.abort();
  showing = new AbortController();
  // Within one view, the page keeps its height until it is filled again, and so its scroll position.
  root.style.minHeight = path === lastPath ? `${scrollY && root.offsetHeight}px` : '';
  root.replaceChildren();
  const view = views.get(section)?.[id ? 1 : 0];
  if (view) view({ root, id, query, signal: showing.signal });
  else root.append(empty('There is no such page', h('a', { href: '#/' }, 'Go to the loops')));

  for (const link of document.querySelectorAll('nav a')) {
    const to = link.getAttribute('data-section') ?? '';
    link.setAttribute('href', href(to, chosenRange()));
    link.ariaCurrent = to === section.replace('loops', '') ? 'page' : null;
  }
  if (path !== lastPath) scrollTo(0, 0);
  (document.getElementsByName(control ?? '')[0] ?? root).focus({ preventScroll: true });
  lastPath = path;
}

/** @param {string | null} given */
function logIn(given) {
  setToken(given);
  loggedOut = false;
  byId('logout').hidden = !token();
  connect();
  render();
  drawState();
}

function logOut() {
  if (loggedOut) return;
  loggedOut = true;
  showing.abort();
  disconnect();
  live.rows.clear();
  status = undefined;
  byId('logout').hidden = true;
  drawState();
  loginView(root, logIn);
}

function drawState() {
  const state = loggedOut ? '' : live.state;
  document.body.dataset.state = state;
  fill(byId('connection'), { '': '', connecting: 'Connecting', live: 'Live', lost: 'Disconnected' }[state]);
  fill(byId('host'), status?.host);
  showFaults(byId('faults'), status?.faults ?? []);
  const drops = Object.entries(status?.drops ?? {}).filter(([, n]) => n > 0);
  fill(byId('notices'),
    state === 'lost' && h('p', { class: 'notice bad' }, h('strong', {}, 'Disconnected. '), live.heard > 0 && `What you see is from ${timeOfDay(live.heard)}. `,
      'Check that loopscope is still running; this page reconnects by itself.'),
    status?.history_problem && h('p', { class: 'notice warn' }, h('strong', {}, 'History is not working. '), `Live watching goes on. ${status.history_problem}`),
    drops.length > 0 && h('p', { class: 'notice' }, h('strong', {}, 'Dropped since the start: '),
      drops.map(([what, n]) => `${what.replaceAll('_', ' ')} ${n.toLocaleString('en')}`).join(', '), '.'));
}

async function loadStatus() {
  if (loggedOut || live.state !== 'live') return;
  status = await get('status', {}).catch(() => status);
  drawState();
}

const dark = matchMedia('(prefers-color-scheme: dark)');

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem('loopscope.theme') ?? (dark.matches ? 'dark' : 'light');
  forgetColours();
}

byId('theme').addEventListener('click', () => {
  const toDark = document.documentElement.dataset.theme === 'light';
  if (toDark === dark.matches) localStorage.removeItem('loopscope.theme');
  else localStorage.setItem('loopscope.theme', toDark ? 'dark' : 'light');
  applyTheme();
  render();
  byId('theme').focus();
});
dark.addEventListener('change', () => {
  applyTheme();
  render();
});
byId('skip').addEventListener('click', () => root.focus());
byId('logout').addEventListener('click', () => {
  setToken(null);
  logOut();
});
addEventListener('keydown', (event) => {
  const search = document.getElementById('search');
  if (event.key !== '/' || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
addEventListener('hashchange', render);
document.addEventListener('visibilitychange', () => loggedOut || connect());
session.addEventListener('refused', logOut);
listen(['state'], drawState);
listen(['table'], loadStatus);
listen(['table'], () => kinds.length || render());
setInterval(loadStatus, 5000);

applyTheme();
runClocks();
logIn(token());
