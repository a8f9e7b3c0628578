// Every loop, worst first, beside the latest events.

import { get } from '../lib/client.js';
import { fill, h } from '../lib/dom.js';
import { duration, percent, plural, processOf } from '../lib/format.js';
import { listen, live } from '../lib/live.js';
import { keepLoaded } from '../lib/refresh.js';
import { chosenRange, href, remember } from '../lib/route.js';
import { card, choice, empty, tile } from '../parts/bits.js';
import { feed, withReports } from '../parts/feed.js';
import { LoopTable, sortRows } from '../parts/table.js';

const FIRST_ROWS = 100;
const LATEST_EVENTS = 8;

/** @type {[string, string][]} */
const states = [
  ['', 'All states'], ['trouble', 'Needs attention'], ['stalled', 'Stalled'], ['spinning', 'Spinning'], ['saturated', 'Saturated'],
  ['running', 'Running'], ['idle', 'Idle'], ['exited', 'Exited'], ['past', 'No longer watched'],
];

/** The least severity of a loop that is in trouble or stalled lately. */
const TROUBLE = 3;

/** @param {Page} page */
export function loopsView(page) {
  document.title = 'Loops · loopscope';
  const { query, signal } = page;
  const view = { q: query.get('q') ?? '', state: query.get('state') ?? '', sort: query.get('sort') ?? '', group: query.has('group'), all: query.has('all') };
  /** @type {Row[]} */
  let past = [];

  /** @param {Partial<typeof view>} changes */
  function change(changes) {
    remember(Object.assign(view, changes));
    if (changes.state === 'past') loadPast();
    draw();
  }

  const tiles = h('div', { class: 'tiles' });
  const table = new LoopTable((sort) => change({ sort }));
  const below = h('div');
  const trouble = h('div');
  const search = h('input', {
    type: 'search', id: 'search', placeholder: 'Search loops', 'aria-label': 'Search by service, runtime, pid or container', 'aria-keyshortcuts': '/',
    value: view.q, oninput: () => change({ q: search.value }),
  });
  const group = h('input', { type: 'checkbox', role: 'switch', name: 'group', checked: view.group, onchange: () => change({ group: group.checked }) });

  page.root.append(h('h1', { class: 'unseen' }, 'Loops'), trouble, tiles, h('div', { class: 'overview' },
    h('section', { class: 'card flush', 'aria-label': 'Loops' },
      h('div', { class: 'toolbar' }, search, choice('State', view.state, states, (state) => change({ state })), h('label', {}, group, 'Group by service')),
      table.element, below),
    latestEvents(page, trouble)));

  const loadPast = keepLoaded(page, trouble, async () => {
    if (view.state !== 'past') return;
    past = (await get('loops', { past: true, limit: 1000, ...chosenRange() }, signal)).loops;
    draw();
  }, 0);

  function draw() {
    const all = [...live.rows.values()];
    const rows = sortRows((view.state === 'past' ? past : all).filter(matcher(view.q, view.state)), view.sort || 'state');
    const limit = view.all ? Infinity : FIRST_ROWS;
    table.show(rows, { sort: view.sort || 'state', grouped: view.group, limit });
    table.element.hidden = !rows.length;
    fill(tiles, summary(all));
    if (rows.length > limit) {
      fill(below, h('p', { class: 'more' }, `The first ${limit} of ${plural(rows.length, 'loop')}. `,
        h('button', { name: 'all', onclick: () => change({ all: true }) }, 'Show all')));
    } else fill(below, !rows.length && nothing(all.length > 0 || view.state === 'past'));
  }

  let pending = 0;
  listen(['table', 'tick', 'event', 'state'], () => {
    pending ||= requestAnimationFrame(() => {
      pending = 0;
      if (!signal.aborted) draw();
    });
  }, signal);
  draw();
}

/**
 * @param {string} text Every word must be found.
 * @param {string} state
 * @returns {(row: Row) => boolean}
 */
function matcher(text, state) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  return (row) => {
    if (state === 'trouble' ? (row.now?.severity ?? 0) < TROUBLE : state && state !== (row.now?.liveness ?? 'past')) return false;
    if (!words.length) return true;
    const names = [row.service, processOf(row), row.script, row.container_id, row.container_name, row.namespace].join(' ').toLowerCase();
    return words.every((word) => names.includes(word));
  };
}

/** @param {boolean} filtered */
function nothing(filtered) {
  if (live.state !== 'live') return empty('Waiting for the server', 'Loops appear as soon as it answers.');
  if (filtered) return empty('No loop matches', h('a', { href: '#/' }, 'Clear the search and the filter'), ' to see them all.');
  return empty('No event loops yet', 'A loop appears within a second of starting. To watch every process on this host, run ',
    h('code', {}, 'sudo loopscope agent'), ' without ', h('code', {}, '--pid'), ' or ', h('code', {}, '--include'),
    '. If one is still missing, ', h('code', {}, 'loopscope doctor'), ' says which privilege is lacking.');
}

/** @param {Row[]} rows */
function summary(rows) {
  const alive = rows.filter((row) => row.now?.liveness !== 'exited');
  const judged = alive.filter((row) => !row.quiet);
  const stalled = judged.filter((row) => row.now?.liveness === 'stalled');
  const strained = judged.filter(({ now }) => now?.pool_starved || now?.liveness === 'spinning' || now?.liveness === 'saturated');
  const names = (/** @type {Row[]} */ some) => [...new Set(some.map((row) => row.service))].slice(0, 5).join(', ');
  /** @type {(of: (row: Row) => number | undefined) => Row | undefined} */
  const highest = (of) => judged.reduce((/** @type {Row | undefined} */ top, row) => ((of(row) ?? 0) > (top ? of(top) ?? 0 : 0) ? row : top), undefined);
  const laggard = highest((row) => row.now?.lag_ms);
  const busiest = highest((row) => row.now?.utilization);
  return [
    tile('Loops', alive.length.toLocaleString('en'), `in ${plural(new Set(alive.map((row) => row.service)).size, 'service')}`),
    tile('Stalled now', stalled.length, names(stalled) || 'none', stalled.length ? 'bad' : ''),
    tile('Under strain', strained.length, names(strained) || 'none', strained.length ? 'warn' : ''),
    tile('Worst lag', duration(laggard?.now?.lag_ms), laggard?.service),
    tile('Busiest', percent(busiest?.now?.utilization), busiest?.service),
  ];
}

/**
 * @param {Page} page
 * @param {HTMLElement} trouble
 */
function latestEvents(page, trouble) {
  const list = h('div');
  /** @type {LoopEvent[]} */
  let events = [];
  /** Reports that came while the list was loading. @type {LoopEvent[]} */
  let meanwhile = [];
  /** @param {LoopEvent[]} reports */
  function draw(reports) {
    events = withReports(events, reports).slice(0, LATEST_EVENTS);
    fill(list, events.length ? feed(events) : empty('No events', 'Each one shows here the moment that it is noticed.'));
  }
  keepLoaded(page, trouble, async () => {
    meanwhile = [];
    events = (await get('events', { limit: LATEST_EVENTS }, page.signal)).events;
    draw([...live.ongoing.values(), ...meanwhile]);
  }, 0);
  listen(['event'], (event) => {
    meanwhile = [...meanwhile.slice(-100), event];
    draw([event]);
  }, page.signal);
  listen(['state'], () => draw([]), page.signal);
  const panel = card('Latest events', h('a', { href: href('events', chosenRange()) }, 'All events'), list);
  panel.classList.add('flush');
  return panel;
}
