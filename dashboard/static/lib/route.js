// Every view is a fragment such as #/loops/ID?from=1h, so the page works under any path.

import { queryString } from './client.js';
import { now } from './live.js';

export function current() {
  const [path, search] = location.hash.replace(/^#\/?/, '').split(/\?(.*)/s);
  const [section, id = ''] = path.split('/');
  return { path, section, id, query: new URLSearchParams(search) };
}

/**
 * @param {string} path
 * @param {import('./client.js').Params} [params]
 */
export function href(path, params = {}) {
  return `#/${path}${queryString(params)}`;
}

/**
 * Returns the address of this view with some parameters changed.
 * @param {import('./client.js').Params} changes
 */
export function amended(changes) {
  const { path, query } = current();
  return href(path, { ...Object.fromEntries(query), ...changes });
}

/**
 * Records a change that the view has already made.
 * @param {import('./client.js').Params} changes
 */
export function remember(changes) {
  history.replaceState(null, '', amended(changes));
}

/** The time range that the user chose, for links that carry it along. */
export function chosenRange() {
  const { query } = current();
  return { from: query.get('from'), to: query.get('to') };
}

/** @type {Record<string, number>} */
const units = { s: 1e3, m: 6e4, h: 36e5, d: 864e5 };

/** @param {string | null} text An age such as 15m, a time, or nothing for now. */
export function instant(text) {
  if (!text || text === 'now') return now();
  const age = /^(\d+)([smhd])$/.exec(text);
  return age ? now() - Number(age[1]) * units[age[2]] : Date.parse(text);
}

/**
 * Returns the parameters for a span of time. One that reaches the present keeps following it.
 * @param {number} from
 * @param {number} to
 */
export function span(from, to) {
  const iso = (/** @type {number} */ t) => new Date(Math.round(t / 1e3) * 1e3).toISOString().replace('.000', '');
  to = Math.max(to, from + 5e3);
  return { from: iso(Math.min(from, now() - 5e3)), to: to >= now() ? null : iso(to) };
}

/** @param {Identity} loop */
export const loopPath = (loop) => `loops/${encodeURIComponent(loop.loop)}`;

/** @param {{id: string}} event */
export const eventHref = (event) => href(`events/${encodeURIComponent(event.id)}`);
