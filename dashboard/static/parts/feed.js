import { h } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { live } from '../lib/live.js';
import { eventHref } from '../lib/route.js';
import { kindTag, lengthOf, sentence, when } from './bits.js';

/**
 * A list of events, each a link to its page.
 * @param {LoopEvent[]} events
 */
export function feed(events) {
  return h('ol', { class: 'feed' }, events.map((event) => h('li', {},
    h('a', { href: eventHref(event), class: live.ongoing.has(event.id) && 'ongoing' },
      h('span', { class: 'head' },
        kindTag(event), h('strong', {}, lengthOf(event)),
        !!event.count && h('span', { class: 'muted' }, `longest of ${plural(event.count, 'event')}`),
        live.ongoing.has(event.id) ? h('b', { class: 'now' }, 'going on') : when(event.start)),
      h('span', { class: 'sentence' }, sentence(event))))));
}

/**
 * Returns the list with a report in its place, and those that go on first.
 * @param {LoopEvent[]} events
 * @param {LoopEvent[]} reports
 */
export function withReports(events, reports) {
  const byId = new Map([...events, ...reports].map((event) => [event.id, event]));
  const going = (/** @type {LoopEvent} */ event) => Number(live.ongoing.has(event.id));
  return [...byId.values()].sort((a, b) => going(b) - going(a) || Date.parse(b.start) - Date.parse(a.start));
}
