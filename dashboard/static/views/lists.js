// The two views of the history: problems ranked by time lost, and events in order.

import { get } from '../lib/client.js';
import { fill, h } from '../lib/dom.js';
import { CAUSES, causeName, date, duration, plural, processOf, sum, timeOfDay } from '../lib/format.js';
import { kinds } from '../lib/kinds.js';
import { listen, live } from '../lib/live.js';
import { keepLoaded } from '../lib/refresh.js';
import { amended, eventHref, href } from '../lib/route.js';
import { choice, empty, kindTag, lengthOf, meter, sentence, when } from '../parts/bits.js';
import { rangeOf, rangePicker } from '../parts/range.js';

const PAGE = 50;
/** An event that goes on grows in the history without a report, so problems are read again this often. */
const GROWTH_TICKS = 5;

/**
 * @template T
 * @typedef {object} Listing
 * @property {'problems' | 'events'} path
 * @property {string} title
 * @property {(items: T[], more: boolean) => string} describe
 * @property {[string, string][]} heads Each column's class and title.
 * @property {(item: T, all: T[], filter: Record<string, string | null>) => Child[]} cells
 */

/**
 * @template T
 * @param {Page} page
 * @param {Listing<T>} listing
 */
function listView(page, { path, title, describe, heads, cells }) {
  document.title = `${title} · loopscope`;
  const range = rangeOf(page, '24h');
  /** @type {Record<string, string | null>} */
  const filter = { ...range };
  for (const name of ['type', 'cause', 'service', 'loop', 'fingerprint']) filter[name] = page.query.get(name);
  const [lead, trouble, body] = [h('p'), h('div'), h('div')];
  let pages = 1;

  /** @type {(name: string, label: string, options: string[][]) => HTMLElement} */
  const filterBy = (name, label, options) => choice(label, filter[name] ?? '', options, (value) => { location.hash = amended({ [name]: value }); });
  const chips = [['service', `Service: ${filter.service}`], ['loop', 'One loop'], ['fingerprint', 'One problem']]
    .map(([name, text]) => !!filter[name] && h('a', { class: 'chip', href: amended({ [name]: null }), title: 'Remove this filter' }, text, ' ×'));
  page.root.append(
    h('div', { class: 'heading' }, h('div', {}, h('h1', {}, title), lead), rangePicker(range)), trouble,
    h('section', { class: 'card flush' }, h('div', { class: 'toolbar' },
      filterBy('type', 'Kind', [['', 'All kinds'], ...kinds.map((kind) => [kind.type, kind.plural])]),
      filterBy('cause', 'Cause', [['', 'All causes'], ...CAUSES.map((cause) => [cause, causeName(cause)])]),
      chips), body));

  const reload = keepLoaded(page, trouble, async () => {
    /** @type {T[]} */
    const items = [];
    let list = { next: '', note: '', [path]: [] };
    for (let n = 0; n < pages && (n === 0 || list.next); n++) {
      list = await get(path, { ...filter, limit: PAGE, cursor: list.next }, page.signal);
      items.push(.../** @type {T[]} */ (list[path]));
    }
    fill(lead, describe(items, !!list.next));
    fill(body, !!list.note && h('p', { class: 'notice warn' }, `This list is incomplete: ${list.note}`),
      items.length
        ? h('table', { class: path },
          h('thead', {}, h('tr', {}, heads.map(([key, text]) => h('th', { class: key, scope: 'col' }, text)))),
          h('tbody', {}, items.map((item) => h('tr', {}, cells(item, items, filter).map((cell, i) => h('td', { class: heads[i][0] }, cell))))))
        : empty(`No ${path} in this range`, 'No event matches. ',
          h('a', { href: href(path, { from: '7d' }) }, 'Look at all of the last 7 days'), '.'),
      !!list.next && h('p', { class: 'more' }, h('button', { name: 'more', onclick() { pages++; reload(); } }, 'Show more')));
  }, 500);
  const follow = () => { if (!range.to && pages === 1) reload(); };
  let ticks = 0;
  listen(['event'], follow, page.signal);
  listen(['tick'], () => {
    if (path !== 'problems' || !live.ongoing.size) return;
    ticks++;
    if (ticks % GROWTH_TICKS === 0) follow();
  }, page.signal);
}

/** @param {LoopEvent} event */
function serviceOf(event) {
  return h('a', { href: amended({ service: event.service }), title: 'Show only this service' }, h('strong', {}, event.service), h('small', {}, processOf(event)));
}

/** @param {Page} page */
export function problemsView(page) {
  listView(page, /** @type {Listing<Problem>} */ ({
    path: 'problems', title: 'Problems',
    describe: (problems, more) => (problems.length && !more
      ? `${plural(problems.length, 'problem')}, ${duration(sum(problems.map((p) => p.total_ms)))} lost in all. Like events are grouped, and the costliest come first.`
      : 'Like events are grouped, and the costliest come first.'),
    heads: [['lost', 'Time lost'], ['kind', 'Cause'], ['what', 'Its worst event'], ['who', 'Service'], ['number', 'Events'], ['last', 'Last began']],
    cells: (problem, [top], { from, to }) => [
      [h('strong', {}, duration(problem.total_ms)), meter(problem.total_ms / top.total_ms, 'bad')],
      kindTag(problem.worst),
      h('a', { href: eventHref(problem.worst) }, sentence(problem.worst)),
      serviceOf(problem.worst),
      h('a', { href: href('events', { fingerprint: problem.fingerprint, from, to }) }, problem.count === 1 ? 'once' : plural(problem.count, 'time')),
      [...live.ongoing.values()].some((event) => event.fingerprint === problem.fingerprint) ? h('b', { class: 'now' }, 'going on') : when(problem.last),
    ],
  }));
}

/** @param {Page} page */
export function eventsView(page) {
  listView(page, /** @type {Listing<LoopEvent>} */ ({
    path: 'events', title: 'Events',
    describe: () => 'Every event, newest first.',
    heads: [['began', 'Began'], ['kind', 'Cause'], ['what', 'What happened'], ['who', 'Service'], ['number', 'Length']],
    cells: (event) => [
      [timeOfDay(event.start), h('small', {}, date(event.start))],
      kindTag(event),
      h('a', { href: eventHref(event) }, sentence(event)),
      serviceOf(event),
      h('strong', {}, lengthOf(event)),
    ],
  }));
}
