// What each chart of a loop's page makes of the API's series.

import { CAUSES, PHASES, causeName, count, duration, percent, sum } from '../lib/format.js';

/** @typedef {import('./chart.js').Plot} Plot */
/** @typedef {import('./chart.js').Line} Line */

const palette = ['one', 'two', 'three', 'four', 'five', 'six', 'seven'];

/** Reads a series by family. */
export class Reader {
  /**
   * @param {Series} series
   * @param {{phase: string, ms: number}} [open] A pass still under way at the series' end, which its phase does not count yet.
   */
  constructor(series, open) {
    this.series = series;
    const { busy = [], wait = [], shared = [] } = this.family('time_ms');
    this.busy = series.watched.map((_, i) => busy[i] ?? 0);
    this.wall = this.busy.map((ms, i) => ms + (wait[i] ?? 0) + (shared[i] ?? 0));
    const timed = { ...this.family('phase_ms') };
    if (open) {
      const last = series.watched.lastIndexOf(true);
      timed[open.phase] = this.busy.map((_, i) => (timed[open.phase]?.[i] ?? 0) + (i === last ? open.ms : 0));
    }
    this.phases = this.parts(timed);
  }

  /** @param {string} name */
  family(name) {
    return this.series.columns[name] ?? {};
  }

  /**
   * One line for each column of a family, with gaps where the loop was not watched.
   * @param {Record<string, number[]>} columns
   * @param {(value: number, i: number) => number} scale
   * @param {string[]} [order] The columns to show. Each must name a colour, unless there is no order.
   * @returns {Line[]}
   */
  lines(columns, scale, order) {
    const names = order?.filter((name) => columns[name]) ?? Object.keys(columns).sort();
    return names.map((name, n) => ({
      name: name.replaceAll('_', ' '), colour: order ? name : palette[n % palette.length],
      values: columns[name].map((value, i) => (this.wall[i] > 0 ? scale(value, i) : null)),
    }));
  }

  /** @param {string} name */
  peaks(name) {
    return this.lines(this.family(name), (value) => value);
  }

  /** @param {string} name A family whose zeros mean that nothing was timed. */
  timings(name) {
    return this.peaks(name).map((line) => ({ ...line, values: line.values.map((ms) => ms || null) }));
  }

  /** @param {string} name */
  rates(name) {
    return this.lines(this.family(name), (value, i) => (1e3 * value) / this.wall[i]);
  }

  /**
   * Returns a family of times as parts of each step's busy time, with the rest as "other". A
   * long pass is reported when it ends, so what overflows a step goes to the steps before.
   * @param {Record<string, number[]>} columns
   * @returns {Record<string, number[]>}
   */
  parts(columns) {
    const fitted = Object.values(columns).map((column) => [...column]);
    const other = [...this.busy];
    for (let i = other.length - 1; i >= 0; i--) {
      const total = sum(fitted.map((column) => column[i]));
      const keep = Math.min(1, this.busy[i] / total || 0);
      for (const column of fitted) {
        if (i > 0 && this.busy[i - 1] > 0) column[i - 1] += column[i] * (1 - keep);
        column[i] *= keep;
      }
      other[i] -= total * keep;
    }
    const named = Object.fromEntries(Object.keys(columns).map((name, n) => [name, fitted[n]]));
    return sum(other) > 0.02 * sum(this.busy) ? { ...named, other } : named;
  }

  /**
   * @param {Record<string, number[]>} columns Times.
   * @param {string[]} [order]
   */
  shares(columns, order) {
    return this.lines(columns, (ms, i) => Math.min(ms / this.wall[i], 1), order);
  }
}

/**
 * Keeps the largest columns, and adds up the others.
 * @param {Record<string, number[]>} columns
 */
function largest(columns) {
  const sorted = Object.entries(columns).sort(([, a], [, b]) => sum(b) - sum(a));
  const rest = sorted.splice(palette.length - 1).map(([, column]) => column);
  if (rest.length) sorted.push(['others', rest[0].map((_, i) => sum(rest.map((column) => column[i])))]);
  return Object.fromEntries(sorted);
}

/**
 * The rows of the heat map, with none missing between the lowest and the highest.
 * @param {Reader} reader
 * @returns {Line[]}
 */
function bands(reader) {
  const columns = new Map(Object.entries(reader.family('stretches')).map(([ms, column]) => [Math.round(Math.log2(Number(ms) / 1e3)), column]));
  if (!columns.size) return [];
  const low = Math.min(...columns.keys());
  const high = Math.max(...columns.keys(), low + 5);
  return Array.from({ length: high - low + 1 }, (_, row) => ({
    name: duration(1e3 * 2 ** (low + row)), colour: 'accent', values: columns.get(low + row) ?? reader.wall.map(() => 0),
  }));
}

const perSecond = (/** @type {number | null} */ n) => (n == null ? count(n) : `${count(n)}/s`);
const asleep = 'The loop slept through this range.';

/**
 * A chart that has no place for a loop returns undefined.
 * @type {{title: string, hint: string, plot: (reader: Reader, loop: Loop) => Plot | undefined}[]}
 */
export const plots = [
  {
    title: 'Time by phase', hint: 'share of wall time',
    plot: (r, loop) => ({
      kind: 'stack', format: percent, least: 0.01, absent: asleep,
      lines: loop.phases
        ? r.shares(r.phases, [...PHASES, 'other'])
        : r.shares({ busy: r.busy }, ['busy']),
    }),
  },
  {
    title: 'Busy stretches', hint: 'how many of each length',
    plot: (r) => ({ kind: 'heat', lines: bands(r), format: count, absent: 'No busy stretch ended in this range.' }),
  },
  {
    title: 'Lag', hint: 'how long an event waited, in each step’s worst second',
    plot: (r) => ({ kind: 'lines', lines: r.peaks('lag_ms').reverse(), format: duration, absent: asleep }),
  },
  {
    title: 'Busy time by cause', hint: 'share of wall time',
    plot: (r) => (r.series.columns.spent_ms && {
      kind: 'stack', format: percent, least: 0.01, absent: asleep,
      lines: r.shares(r.parts(r.family('spent_ms')), [...CAUSES, 'other']).map((line) => ({ ...line, name: causeName(line.name) })),
    }),
  },
  {
    title: 'Blocked time by syscall', hint: 'share of wall time',
    plot: (r, loop) => ({
      kind: 'stack', format: percent, least: 0.01,
      lines: r.shares(r.parts(largest(r.family('blocked_ms')))).filter((line) => line.name !== 'other'),
      absent: loop.runtime === 'embedded' && !r.series.columns.spent_ms
        ? 'Not measured for an embedded loop. Open a stall to see the syscall that held it.'
        : 'No time blocked in a syscall was measured in this range.',
    }),
  },
  {
    title: 'Poll timeouts', hint: 'polls by the timeout asked for',
    plot: (r) => ({ kind: 'stack', lines: r.rates('timeouts'), format: perSecond, absent: asleep }),
  },
  {
    title: 'Reasons for the timeout', hint: 'polls by the rule that chose it',
    plot: (r) => r.series.columns.reasons && { kind: 'stack', lines: r.rates('reasons'), format: perSecond, absent: asleep },
  },
  {
    title: 'What ended each poll', hint: 'polls by what woke them',
    plot: (r) => ({ kind: 'stack', lines: r.rates('ended_by'), format: perSecond, absent: asleep }),
  },
  {
    title: 'Lateness', hint: 'the latest wake-up in each step',
    plot: (r) => ({ kind: 'lines', lines: r.timings('lateness_ms'), format: duration, absent: 'No timeout ran out in this range.' }),
  },
  {
    title: 'Pool depth', hint: 'busy threads and queued jobs',
    plot: (r, loop) => loop.pool && { kind: 'lines', lines: r.peaks('pool'), format: count, least: 4, absent: loop.pool.note ?? 'The pool had not started in this range.' },
  },
  {
    title: 'Time in the pool’s queue', hint: 'the longest wait in each step',
    plot: (r, loop) => loop.pool && { kind: 'lines', lines: r.timings('pool_wait_ms'), format: duration, absent: loop.pool.note ?? 'No job was timed in this range.' },
  },
];

/** All that is known of a poller that threads share. @type {typeof plots} */
export const sharedPlots = [{
  title: 'Polls', hint: 'across all threads',
  plot: (r) => ({ kind: 'lines', lines: r.rates('turns'), format: perSecond, absent: asleep }),
}];
