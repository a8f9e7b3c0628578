// Small pieces that several views share.

import { h, svg } from '../lib/dom.js';
import { ago, causeName, duration, moment } from '../lib/format.js';
import { kindOf } from '../lib/kinds.js';
import { live, now } from '../lib/live.js';

/** Each state has a shape as well as a colour. @type {Record<string, string>} */
const shapes = {
  running: 'M3 2l7 4-7 4z',
  idle: 'M6 2.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7z',
  saturated: 'M6 2l4.5 8h-9z',
  spinning: 'M10 6a4 4 0 1 1-1.5-3.1M9 .8v2.4H6.6',
  stalled: 'M2.5 2.5h7v7h-7z',
  exited: 'M3 3l6 6M9 3l-6 6',
};

/** @param {Liveness | undefined} liveness Undefined for a loop that is no longer watched. */
export function badge(liveness) {
  const state = liveness ?? 'exited';
  return h('span', { class: `badge ${state}` },
    svg('svg', { viewBox: '0 0 12 12', 'aria-hidden': true }, svg('path', { d: shapes[state] })), liveness ?? 'not watched');
}

/** @param {LoopEvent} event */
export function kindTag(event) {
  const kind = kindOf(event);
  const tone = kind.has_cause ? event.cause ?? 'unknown' : event.type;
  return h('span', { class: 'tag' }, swatch(tone), event.overload ? 'Overload' : causeOf(event) || kind.label);
}

/** @param {string} name A colour of the style sheet. One that it lacks is that of a warning. */
export function swatch(name) {
  return h('i', { class: 'swatch', style: { background: `var(--${name}, var(--warn))` } });
}

/**
 * An event's length, as a running clock while it goes on.
 * @param {Trouble} event
 */
export function lengthOf(event) {
  if (live.state === 'live' && live.ongoing.has(event.id)) {
    return h('span', { class: 'clock', 'data-since': Date.parse(event.start) }, duration(Math.max(now() - Date.parse(event.start), event.duration_ms)));
  }
  return h('span', {}, event.state === 'ongoing' && '≥ ', duration(event.duration_ms));
}

/**
 * An event's verdict, with its culprit in bold. While it goes on, the length in the sentence is a running clock too.
 * @param {Trouble} event
 */
export function sentence(event) {
  const [, before, culprit, after] = /^(.*(?:, called from | on the CPU in ))(.+?)( \(the longest of .*)?$/.exec(event.summary) ?? [null, event.summary];
  const parts = live.ongoing.has(event.id) && /^(.*? has been \w+ for (?:at least )?)(?:\d+ (?:h|min) )?[\d.]+ (?:µs|ms|min|s)(.*)$/.exec(before);
  return [parts ? [parts[1], lengthOf(event), parts[2]] : before, culprit && h('b', { class: 'blamed' }, culprit), after];
}

/** @param {string} time */
export function when(time) {
  return h('time', { datetime: time, title: moment(time) }, ago(now() - Date.parse(time)));
}

/** Keeps every running clock and every "ago" on the page current. */
export function runClocks() {
  setInterval(() => {
    if (live.state !== 'live') return;
    for (const clock of document.querySelectorAll('[data-since]')) clock.textContent = duration(now() - Number(clock.getAttribute('data-since')));
  }, 100);
  setInterval(() => {
    for (const time of document.querySelectorAll('time')) {
      const text = ago(now() - Date.parse(time.dateTime));
      if (time.textContent !== text) time.textContent = text;
    }
  }, 1000);
}

/**
 * @param {string} title
 * @param {...Child} advice
 */
export function empty(title, ...advice) {
  return h('div', { class: 'empty' }, h('strong', {}, title), h('p', {}, advice));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {...Child} body
 */
export function card(title, aside, ...body) {
  return h('section', { class: 'card' }, h('header', {}, h('h2', {}, title), aside && h('span', { class: 'aside' }, aside)), body);
}

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [detail]
 * @param {string} [tone]
 */
export function tile(label, value, detail, tone = '') {
  return h('div', { class: `tile ${tone}` }, h('span', {}, label), h('strong', {}, value), h('small', {}, detail));
}

/**
 * A list of names and values. Pairs without a value are left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  return h('dl', { class: 'facts' }, pairs.map(([name, value]) => !!value && h('div', {}, h('dt', {}, name), h('dd', {}, value))));
}

/**
 * @param {number} share
 * @param {string} [tone] A colour of the style sheet.
 */
export function meter(share, tone = 'accent') {
  return h('span', { class: 'meter', 'aria-hidden': true }, h('i', { style: { width: `${(100 * share).toFixed(0)}%`, background: `var(--${tone})` } }));
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string[][]} options Each one's value and text.
 * @param {(value: string) => void} onchange
 */
export function choice(label, value, options, onchange) {
  const select = h('select', { 'aria-label': label, name: label, onchange: () => onchange(select.value) },
    options.map(([key, text]) => h('option', { value: key, selected: key === value }, text)));
  return select;
}

/** @param {Trouble} event */
export function causeOf(event) {
  return event.cause && event.cause !== 'unknown' ? causeName(event.cause) : '';
}
