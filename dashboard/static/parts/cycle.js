// libuv's cycle of phases, drawn as a ring.

import { svg } from '../lib/dom.js';
import { ABSENT, percent } from '../lib/format.js';

const [WIDTH, HEIGHT, ORBIT, NODE] = [420, 360, 118, 29];

/**
 * @typedef {object} Stop
 * @property {string} name
 * @property {number} [share] Of the loop's time. Absent if not measured.
 * @property {boolean} [stuck]
 */

/**
 * @param {Stop[]} stops
 * @param {number | undefined} utilization
 */
export function cycle(stops, utilization) {
  /** @type {(turn: number, radius?: number) => [number, number]} */
  const at = (turn, radius = ORBIT) => [WIDTH / 2 + radius * Math.sin(2 * Math.PI * turn), HEIGHT / 2 + 6 - radius * Math.cos(2 * Math.PI * turn)];
  const most = stops.reduce((total, stop) => total + (stop.share ?? 0), 0) || 1;
  const [cx, cy] = at(0, 0);
  const label = stops.map((stop) => `${stop.name} ${stop.share == null ? 'not measured' : percent(stop.share)}${stop.stuck ? ', stuck here' : ''}`).join('; ');

  return svg('svg', { class: 'cycle', viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: 'img', 'aria-label': label },
    svg('circle', { class: 'orbit', cx, cy, r: ORBIT }),
    stops.map((_, i) => {
      const turn = (i + 0.5) / stops.length;
      return svg('path', { class: 'arrow', d: 'M-3-5l6 5-6 5', transform: `translate(${at(turn)}) rotate(${360 * turn})` });
    }),
    svg('text', { class: 'big', x: cx, y: cy }, percent(utilization)),
    svg('text', { class: 'small', x: cx, y: cy + 20 }, utilization == null ? '' : `busy · ${percent(1 - utilization)} waiting`),
    stops.map((stop, i) => {
      const turn = i / stops.length;
      const [x, y] = at(turn);
      const side = Math.round(10 * Math.sin(2 * Math.PI * turn));
      const beside = Math.abs(side) > 5;
      const note = stop.stuck && 'stuck here';
      const below = y > cy;
      const [lx, ly] = beside ? [Math.sign(side) * (NODE + 9), note ? -2 : 5] : [0, below ? NODE + 18 : -NODE - (note ? 23 : 10)];
      const anchor = beside ? (side > 0 ? 'start' : 'end') : 'middle';
      return svg('g', { class: `stop${stop.stuck ? ' stuck' : ''}${stop.share == null ? ' unmeasured' : ''}`, 'data-phase': stop.name, transform: `translate(${x} ${y})` },
        svg('circle', { class: 'node', r: NODE }),
        !!stop.share && !stop.stuck && svg('circle', {
          class: 'arc', r: NODE, pathLength: 100, 'stroke-dasharray': `${((100 * stop.share) / most).toFixed(0)} 100`,
          transform: 'rotate(-90)', style: { stroke: `var(--${stop.name}, var(--faint))` },
        }),
        svg('text', { class: 'share', y: 5 }, stop.share == null ? ABSENT : percent(stop.share)),
        svg('text', { class: 'name', x: lx, y: ly, 'text-anchor': anchor }, stop.name),
        note && svg('text', { class: 'note', x: lx, y: ly + 14, 'text-anchor': anchor }, note));
    }));
}
