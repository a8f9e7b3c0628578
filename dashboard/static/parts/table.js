// The table of loops. A row's cells are rewritten only when their values change, and its strip
// is drawn only while it is on screen.

import { arrange, fill, h } from '../lib/dom.js';
import { ABSENT, duration, percent, plural, processOf } from '../lib/format.js';
import { live } from '../lib/live.js';
import { chosenRange, eventHref, href, loopPath } from '../lib/route.js';
import { badge, causeOf, lengthOf, meter, when } from './bits.js';
import { drawHeartbeat, heartbeatCanvas } from './heartbeat.js';

/** @type {(a: Row, b: Row) => number} */
const byName = (a, b) => Number(a.service > b.service) - Number(a.service < b.service) || a.pid - b.pid || (a.tid ?? 0) - (b.tid ?? 0);

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {string} hint
 * @property {(row: Row) => number} [rank] Sorts the highest first.
 * @property {(row: Row) => string} [stamp] Changes whenever the cell must.
 * @property {(row: Row) => Child} [cell]
 */

/** @type {Column[]} */
const columns = [
  {
    key: 'state', title: 'State', hint: 'Worst first', rank: (row) => row.now?.severity ?? Date.parse(row.time ?? ''), // past loops by when they were last seen
    stamp: (row) => `${row.now?.liveness}`, cell: (row) => badge(row.now?.liveness),
  },
  {
    key: 'name', title: 'Loop', hint: 'The service, its runtime and its pid', rank: () => 0,
    stamp: (row) => `${row.service}${processOf(row)}${row.quiet}${row.shared_poller}`,
    cell: (row) => h('a', { href: href(loopPath(row), chosenRange()) }, h('strong', {}, row.service),
      h('small', {}, processOf(row), row.shared_poller ? ' · shared poller' : row.quiet && ' · listed only')),
  },
  { key: 'beat', title: 'Last 3 minutes', hint: 'Utilization second by second. A bar of full height is a stall.' },
  {
    key: 'utilization', title: 'Utilization', hint: 'Busy time over wall time, in the last few seconds',
    rank: (row) => row.now?.utilization ?? -1, stamp: (row) => percent(row.now?.utilization),
    cell: ({ now }) => (now?.utilization == null ? ABSENT : [meter(now.utilization, now.utilization > 0.9 ? 'two' : 'accent'), h('span', {}, percent(now.utilization))]),
  },
  {
    key: 'lag', title: 'Lag p99', hint: 'How long an event waits for the loop, in the worst of the last ten seconds',
    rank: (row) => row.now?.lag_ms ?? -1, stamp: (row) => duration(row.now?.lag_ms), cell: (row) => duration(row.now?.lag_ms),
  },
  {
    key: 'pool', title: 'Pool queue', hint: 'Jobs waiting for a thread of the pool. A dash means not measured.',
    rank: (row) => row.now?.pool_queued ?? -1, stamp: ({ now }) => `${now?.pool_queued}${now?.pool_starved}`,
    cell: ({ now }) => (now?.pool_starved ? h('b', { class: 'starved' }, now.pool_queued, ' starved') : now?.pool_queued ?? ABSENT),
  },
  {
    key: 'stall', title: 'Last stall', hint: 'Open it to see what held the loop',
    rank: (row) => (row.last_stall ? Date.parse(row.last_stall.start) : 0),
    stamp: ({ last_stall: stall }) => `${stall?.id}${stall?.summary}${live.state}${live.ongoing.has(stall?.id ?? '')}`,
    cell: ({ last_stall: stall }) => (stall
      ? h('a', { href: eventHref(stall), title: stall.summary }, h('strong', {}, lengthOf(stall)), ' ', causeOf(stall),
        h('small', {}, live.ongoing.has(stall.id) ? 'going on' : when(stall.start)))
      : h('span', { class: 'muted' }, ABSENT)),
  },
];

/**
 * @param {Row[]} rows
 * @param {string} key
 */
export function sortRows(rows, key) {
  const rank = columns.find((column) => column.key === key)?.rank ?? (() => 0);
  return rows.sort((a, b) => rank(b) - rank(a) || byName(a, b));
}

class Line {
  canvas = heartbeatCanvas();
  cells = columns.map((column) => h('td', { class: column.key }, !column.cell && this.canvas));
  element = h('tr', {}, this.cells);
  /** @type {string[]} */
  stamps = [];
  /** @type {string | undefined} */
  drawn;

  /**
   * @param {Row} row
   * @param {boolean} visible A guess, until the browser has said.
   */
  constructor(row, visible) {
    this.row = row;
    this.visible = visible;
    this.element.dataset.loop = row.loop;
    this.element.addEventListener('contentvisibilityautostatechange', (event) => {
      this.visible = !(/** @type {ContentVisibilityAutoStateChangeEvent} */ (event).skipped);
      this.update();
    });
  }

  /** A line off screen keeps only its state and name current, which the browser's own search can find. */
  update() {
    const liveness = this.row.now?.liveness ?? 'exited';
    if (this.element.className !== liveness) this.element.className = liveness;
    columns.forEach(({ key, stamp, cell }, i) => {
      if (!stamp || !cell || (!this.visible && key !== 'name' && key !== 'state')) return;
      const fresh = stamp(this.row);
      if (fresh !== this.stamps[i]) fill(this.cells[i], cell(this.row));
      this.stamps[i] = fresh;
    });
    if (!this.row.now && this.row.time) fill(this.cells[2], h('small', {}, 'last seen ', when(this.row.time)));
    const beats = this.row.heartbeat ?? '';
    if (this.visible && this.drawn !== beats) drawHeartbeat(this.canvas, (this.drawn = beats));
  }
}

export class LoopTable {
  /** @type {Map<string, Line>} */
  #lines = new Map();
  /** @type {Map<string, HTMLElement>} */
  #headings = new Map();
  #body = h('tbody');

  /** @param {(key: string) => void} onsort */
  constructor(onsort) {
    this.heads = columns.map(({ key, title, hint, rank }) =>
      h('th', { class: key, scope: 'col', title: hint }, rank ? h('button', { onclick: () => onsort(key) }, title) : title));
    this.element = h('table', { class: 'loops' }, h('thead', {}, h('tr', {}, this.heads)), this.#body);
  }

  /**
   * @param {Row[]} rows Sorted.
   * @param {{sort: string, grouped: boolean, limit: number}} how
   */
  show(rows, { sort, grouped, limit }) {
    this.heads.forEach((head, i) => {
      head.ariaSort = columns[i].key !== sort ? null : sort === 'name' ? 'ascending' : 'descending';
    });
    const old = this.#lines;
    this.#lines = new Map();
    /** @type {Element[]} */
    const elements = [];
    for (const [service, members] of grouped ? Map.groupBy(rows, (row) => row.service) : new Map([['', rows]])) {
      if (grouped && this.#lines.size < limit) elements.push(this.#heading(service, members));
      for (const row of members.slice(0, limit - this.#lines.size)) {
        const line = old.get(row.loop) ?? new Line(row, this.#lines.size < 20);
        line.row = row;
        line.update();
        this.#lines.set(row.loop, line);
        elements.push(line.element);
      }
    }
    arrange(this.#body, elements);
    for (const [service, heading] of this.#headings) if (!heading.isConnected) this.#headings.delete(service);
  }

  /**
   * @param {string} service
   * @param {Row[]} members
   */
  #heading(service, members) {
    const heading = this.#headings.get(service) ?? h('tr', { class: 'group' });
    this.#headings.set(service, heading);
    const stalled = members.filter((row) => row.now?.liveness === 'stalled').length;
    fill(heading, h('th', { colspan: columns.length, scope: 'rowgroup' }, service,
      h('span', {}, plural(members.length, 'loop'), stalled > 0 && `, ${stalled} stalled`)));
    return heading;
  }
}
