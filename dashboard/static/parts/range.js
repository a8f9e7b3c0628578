import { h, svg } from '../lib/dom.js';
import { date, timeOfDay } from '../lib/format.js';
import { amended, instant, span } from '../lib/route.js';

const presets = ['2m', '15m', '1h', '6h', '24h', '7d'];

/**
 * @param {Page} page
 * @param {string} usual The range of a view whose address has none.
 */
export function rangeOf(page, usual) {
  return { from: page.query.get('from') ?? usual, to: page.query.get('to') };
}

/** @param {number} time */
const localInput = (time) => new Date(time - new Date(time).getTimezoneOffset() * 6e4).toISOString().slice(0, 19);

/**
 * Presets, a form for exact times, and buttons that move and zoom.
 * @param {{from: string, to: string | null}} range
 * @param {() => [number, number]} [shown] The span on screen, if it can be less than the range.
 */
export function rangePicker(range, shown = () => [instant(range.from), instant(range.to)]) {
  const [from, to] = [instant(range.from), instant(range.to)];
  const valid = Number.isFinite(from + to);
  const preset = !range.to && presets.includes(range.from);

  /** @type {(label: string, d: string, before: number, after: number) => HTMLElement} */
  const mover = (label, d, before, after) => h('button', {
    class: 'icon', name: label, 'aria-label': label, title: label, disabled: !valid || (after > 0 && before > 0 && !range.to),
    onclick() {
      const [a, b] = shown();
      location.hash = amended(span(a + before * (b - a), b + after * (b - a)));
    },
  }, svg('svg', { viewBox: '0 0 16 16', 'aria-hidden': true }, svg('path', { d })));

  const inputs = [from, to].map((time) => h('input', { type: 'datetime-local', step: 1, required: true, value: valid && localInput(time) }));
  const form = h('form', {
    class: 'card',
    /** @param {Event} event */
    onsubmit(event) {
      event.preventDefault();
      const [a, b] = inputs.map((input) => Date.parse(input.value)).sort((x, y) => x - y);
      location.hash = amended(span(a, b));
    },
  }, h('label', {}, 'From', inputs[0]), h('label', {}, 'To', inputs[1]), h('button', { class: 'primary' }, 'Show'));

  const end = () => (range.to ? `${date(to) === date(from) ? '' : `${date(to)} `}${timeOfDay(to)}` : 'now');
  return h('div', { class: 'range', role: 'group', 'aria-label': 'Time range' },
    h('div', { class: 'segments' },
      presets.map((age) => h('a', { href: amended({ from: age, to: null }), 'aria-current': preset && age === range.from && 'true' }, age)),
      h('details', {}, h('summary', { 'aria-current': !preset && 'true' }, preset || !valid ? 'Custom' : `${date(from)} ${timeOfDay(from)} – ${end()}`), form)),
    h('div', { class: 'segments' },
      mover('Earlier', 'M10 3L5 8l5 5', -0.5, -0.5), mover('Zoom out', 'M3 8h10', -0.5, 0.5),
      mover('Zoom in', 'M3 8h10M8 3v10', 0.25, -0.25), mover('Later', 'M6 3l5 5-5 5', 0.5, 0.5)));
}
