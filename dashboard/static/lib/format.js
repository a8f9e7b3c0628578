/** What stands for a value that was not measured. */
export const ABSENT = '–';

/** @param {number | null | undefined} ms */
export function duration(ms) {
  if (ms == null) return ABSENT;
  if (ms === 0) return '0';
  if (ms < 1) return `${Math.round(ms * 1e3)} µs`;
  if (ms < 10) return `${+ms.toFixed(1)} ms`;
  if (ms < 1e3) return `${Math.floor(ms)} ms`;
  if (ms < 6e4) return `${(ms / 1e3).toFixed(1)} s`;
  if (ms < 36e5) return `${Math.floor(ms / 6e4)} min ${Math.floor((ms % 6e4) / 1e3)} s`;
  return `${Math.floor(ms / 36e5)} h ${Math.floor((ms % 36e5) / 6e4)} min`;
}

/** @param {number | null | undefined} share */
export function percent(share) {
  if (share == null) return ABSENT;
  if (share > 0 && share < 0.001) return '<0.1%';
  return `${+(share * 100).toFixed(share < 0.1 || share > 0.99 ? 1 : 0)}%`;
}

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** @param {number | null | undefined} n */
export function count(n) {
  return n == null ? ABSENT : compact.format(n);
}

/**
 * @param {number} n
 * @param {string} noun
 */
export function plural(n, noun) {
  return `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
}

/** @param {number} ms How long ago. */
export function ago(ms) {
  if (ms < 5e3) return 'just now';
  if (ms < 6e4) return `${Math.floor(ms / 1e3)} s ago`;
  if (ms < 36e5) return `${Math.floor(ms / 6e4)} min ago`;
  if (ms < 1728e5) return `${Math.floor(ms / 36e5)} h ago`;
  return `${Math.floor(ms / 864e5)} days ago`;
}

/** @type {Intl.DateTimeFormatOptions} */
const toTheSecond = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' };
const clock = new Intl.DateTimeFormat(undefined, toTheSecond);
const day = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });
const zoned = new Intl.DateTimeFormat(undefined, { ...toTheSecond, month: 'short', day: 'numeric', timeZoneName: 'short' });

/** @param {string | number} time */
export const timeOfDay = (time) => clock.format(new Date(time));
/** @param {string | number} time */
export const date = (time) => day.format(new Date(time));
/** @param {string | number} time */
export const moment = (time) => zoned.format(new Date(time));

/** @param {Identity} id */
export function processOf(id) {
  return [`${id.runtime} ${id.pid}`, id.thread, id.pod ?? id.container_name ?? id.container_id?.slice(0, 12)].filter(Boolean).join(' · ');
}

/** @param {Frame} frame */
export function placeOf(frame) {
  const file = frame.file ?? frame.module?.split('/').pop() ?? '';
  return frame.line ? `${file}:${frame.line}` : file;
}

/** @type {Record<string, string>} */
const causes = {
  cpu: 'CPU', gc: 'Garbage collection', io: 'Blocking I/O', lock: 'Lock', sleep: 'Sleep', child: 'Child process',
  paging: 'Paging', throttled: 'CPU quota', preempted: 'No CPU free', stopped: 'Stopped', unknown: 'Unknown',
};

/** The causes of a stall, in the order in which they are shown. */
export const CAUSES = Object.keys(causes);

/** The phases of libuv's cycle, in order. */
export const PHASES = ['timers', 'pending', 'idle', 'prepare', 'poll', 'check', 'closing'];

/** @param {string} cause */
export function causeName(cause) {
  return causes[cause] ?? cause;
}

/** @param {Iterable<number>} values */
export function sum(values) {
  let total = 0;
  for (const value of values) total += value;
  return total;
}
