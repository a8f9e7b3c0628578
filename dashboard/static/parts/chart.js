// One chart of a loop's page. All of them share a cursor, and dragging across one zooms them all.

import { colour, fill, h } from '../lib/dom.js';
import { date, timeOfDay } from '../lib/format.js';
import { live, now } from '../lib/live.js';
import { amended, eventHref, span } from '../lib/route.js';
import { card, swatch } from './bits.js';

const HEIGHT = 170;

/**
 * @typedef {object} Line
 * @property {string} name
 * @property {string} colour
 * @property {(number | null)[]} values
 */

/**
 * @typedef {object} Plot
 * @property {'stack' | 'lines' | 'heat'} kind For a heat map, the lines are its rows from the bottom up.
 * @property {Line[]} lines
 * @property {(value: number | null) => string} format
 * @property {number} [least] The lowest top that the axis may have.
 * @property {string} absent What to say if there are no lines.
 */

/** @typedef {{times: number[], step: number, events: LoopEvent[]}} Backdrop Times and step are in seconds. */

/** @param {LoopEvent} event */
function extent(event) {
  const start = Date.parse(event.start);
  return [start / 1e3, (live.ongoing.has(event.id) ? now() : start + event.duration_ms) / 1e3];
}

export class Chart {
  #body = h('div', { class: 'plot' });
  #legend = h('div', { class: 'legend' });
  #reading = h('span');
  /** @type {import('uplot') | undefined} */
  #u;
  #shape = '';
  /** @type {Plot} */
  #plot = { kind: 'lines', lines: [], format: String, absent: '' };
  /** @type {Backdrop} */
  #backdrop = { times: [], step: 1, events: [] };

  /**
   * @param {string} title
   * @param {string} hint
   * @param {AbortSignal} signal
   */
  constructor(title, hint, signal) {
    this.hint = hint;
    this.element = card(title, this.#reading, this.#body, this.#legend);
    this.element.classList.add('chart');
    const sizes = new ResizeObserver(() => this.#u?.setSize({ width: this.#body.clientWidth, height: HEIGHT }));
    sizes.observe(this.#body);
    signal.addEventListener('abort', () => {
      sizes.disconnect();
      this.#u?.destroy();
    });
  }

  /**
   * @param {Plot} plot
   * @param {Backdrop} backdrop
   */
  show(plot, backdrop) {
    [this.#plot, this.#backdrop] = [plot, backdrop];
    const shape = JSON.stringify(plot.lines.map((line) => line.name));
    if (shape === this.#shape && this.#u) this.#u.setData(this.#data());
    else {
      this.#u?.destroy();
      fill(this.#body, !plot.lines.length && h('p', { class: 'absent' }, plot.absent));
      this.#u = plot.lines.length ? new uPlot(this.#options(), this.#data(), this.#body) : undefined;
      this.#u?.over.addEventListener('click', () => this.#open());
    }
    this.#shape = shape;
    this.#read();
  }

  /**
   * Each value holds for a whole step, so the last is repeated to close it. A stack is drawn as
   * running totals, the tallest first.
   * @returns {import('uplot').AlignedData}
   */
  #data() {
    const { kind, lines } = this.#plot;
    const { times, step } = this.#backdrop;
    const totals = times.map(() => 0);
    const columns = kind === 'stack'
      ? lines.map((line) => line.values.map((value, i) => (value == null ? null : (totals[i] += value)))).reverse()
      : lines.slice(0, kind === 'heat' ? 1 : Infinity).map((line) => line.values);
    return [[...times, times[times.length - 1] + step], ...columns.map((column) => [...column, column[column.length - 1]])];
  }

  /** @returns {import('uplot').Options} */
  #options() {
    const { kind, lines, format, least = 1 } = this.#plot;
    const { left = -10, top = -10 } = this.#u?.cursor ?? {}; // a rebuilt chart keeps its cursor
    const paths = uPlot.paths.stepped?.({ align: 1, alignGaps: 1 });
    const axis = { stroke: colour('muted'), font: `11px ${getComputedStyle(document.body).fontFamily}`, ticks: { show: false }, grid: { stroke: colour('grid'), width: 1 } };
    const drawn = { stack: lines.toReversed(), lines, heat: lines.slice(0, 1) }[kind];
    const rows = lines.map((_, i) => i + 1).filter((row) => (lines.length - row) % Math.ceil(lines.length / 5) === 0);
    return {
      width: this.#body.clientWidth, height: HEIGHT, padding: [12, 26, 0, 0], legend: { show: false },
      cursor: {
        left, top, y: false, sync: { key: 'loop' }, drag: { setScale: false, dist: 4 }, points: { show: false },
        dataIdx: (u, _, i, x) => (u.data[0][i] > x ? Math.max(i - 1, 0) : i),
      },
      scales: { y: { range: (_, __, max) => [0, kind === 'heat' ? lines.length : Math.max(max ?? 0, least)] } },
      axes: [
        { ...axis, size: 26, space: 84, grid: { show: false }, values: (_, ticks, __, ___, gap) => ticks.map((t) => tickLabel(t * 1e3, gap)) },
        kind === 'heat'
          ? { ...axis, size: 58, splits: () => rows, values: () => rows.map((row) => lines[row - 1].name) }
          : { ...axis, size: 58, space: 30, values: (_, ticks) => ticks.map(format) },
      ],
      series: [{}, ...drawn.map((line, i) => ({
        points: { show: false }, paths: kind === 'heat' ? () => null : paths,
        ...(kind === 'stack' ? { width: 0, fill: colour(line.colour) } : { width: 1.5, stroke: colour(line.colour), fill: colour(line.colour).replace(')', ', 0.12)'), dash: i % 2 ? [4, 3] : [] }),
      }))],
      hooks: {
        drawClear: [(u) => this.#mark(u)],
        draw: kind === 'heat' ? [(u) => this.#heat(u)] : [],
        setCursor: [() => this.#read()],
        setSelect: [(u) => {
          const [from, to] = [u.select.left, u.select.left + u.select.width].map((x) => 1e3 * u.posToVal(x, 'x'));
          if (u.select.width > 0 && u.cursor.event) location.hash = amended(span(from, Math.min(to, now() - 1)));
        }],
      },
    };
  }

  /**
   * Shades each event, under a pointer at its start.
   * @param {import('uplot')} u
   */
  #mark(u) {
    const { ctx, bbox } = u;
    const px = devicePixelRatio;
    ctx.save();
    for (const event of this.#backdrop.events) {
      const [from, to] = extent(event).map((t) => Math.min(Math.max(u.valToPos(t, 'x', true), bbox.left), bbox.left + bbox.width));
      ctx.fillStyle = colour(event.type);
      ctx.globalAlpha = 0.13;
      ctx.fillRect(from, bbox.top, Math.max(to - from, px), bbox.height);
      ctx.globalAlpha = 1;
      ctx.fillRect(from, bbox.top - 8 * px, to - from, 2 * px);
      ctx.fill(new Path2D(`M${from} ${bbox.top - px}l${-4 * px} ${-7 * px}h${8 * px}z`));
    }
    ctx.restore();
  }

  /** @param {import('uplot')} u */
  #heat(u) {
    const { lines } = this.#plot;
    const { times, step } = this.#backdrop;
    const most = Math.log1p(Math.max(...lines.map((line) => Math.max(...line.values.map(Number)))));
    u.ctx.save();
    u.ctx.fillStyle = colour('accent');
    lines.forEach((line, row) => {
      const [top, bottom] = [row + 1, row].map((y) => Math.round(u.valToPos(y, 'y', true)));
      line.values.forEach((value, i) => {
        if (!value) return;
        const [left, right] = [times[i], times[i] + step].map((t) => Math.round(u.valToPos(t, 'x', true)));
        u.ctx.globalAlpha = 0.25 + (0.75 * Math.log1p(value)) / most;
        u.ctx.fillRect(left, top, Math.max(right - left, 1), bottom - top);
      });
    });
    u.ctx.restore();
  }

  /** The event whose mark is under the pointer. */
  #pointedAt() {
    const u = this.#u;
    const left = u?.cursor.left ?? -1;
    if (!u || left < 0) return undefined;
    return this.#backdrop.events.find((event) => {
      const [from, to] = extent(event).map((t) => u.valToPos(t, 'x'));
      return left >= from - 4 && left <= to + 4;
    });
  }

  #open() {
    const event = this.#pointedAt();
    if (event) location.hash = eventHref(event);
  }

  /** Shows the values under the cursor. */
  #read() {
    const { kind, lines, format } = this.#plot;
    const { times } = this.#backdrop;
    const u = this.#u;
    const at = u?.cursor.idxs?.[0];
    const i = at == null ? undefined : Math.min(at, times.length - 1);
    const event = this.#pointedAt();
    if (u) Object.assign(u.over, { title: event?.summary ?? '' }).style.cursor = event ? 'pointer' : '';
    fill(this.#reading, i == null ? this.hint : `${date(times[i] * 1e3)} ${timeOfDay(times[i] * 1e3)}`);
    if (kind !== 'heat') {
      fill(this.#legend, lines.map((line) => h('span', {}, swatch(line.colour), line.name, i != null && h('b', {}, format(line.values[i])))));
      return;
    }
    const found = i == null ? [] : lines.filter((line) => line.values[i]).slice(-4);
    fill(this.#legend, found.length
      ? found.map((line) => h('span', {}, `up to ${line.name}`, h('b', {}, format(line.values[i ?? 0]))))
      : lines.length > 0 && h('span', {}, 'few', h('i', { class: 'ramp' }), 'many'));
  }
}

/**
 * @param {number} time
 * @param {number} gap Seconds between ticks.
 */
function tickLabel(time, gap) {
  const clock = timeOfDay(time);
  if (gap < 60) return clock;
  return gap >= 86400 || clock === '00:00:00' ? date(time) : clock.slice(0, 5);
}
