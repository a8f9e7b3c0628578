// One loop: its cycle of phases, its events, and its charts.

import { get } from '../lib/client.js';
import { arrange, fill, h } from '../lib/dom.js';
import { PHASES, count, duration, moment, percent, plural, sum } from '../lib/format.js';
import { listen, live, now } from '../lib/live.js';
import { keepLoaded } from '../lib/refresh.js';
import { chosenRange, href, instant } from '../lib/route.js';
import { badge, card, empty, tile } from '../parts/bits.js';
import { Chart } from '../parts/chart.js';
import { cycle } from '../parts/cycle.js';
import { feed, withReports } from '../parts/feed.js';
import { Reader, plots, sharedPlots } from '../parts/plots.js';
import { rangeOf, rangePicker } from '../parts/range.js';

const MARKS = 200;
const LISTED = 5;

/** @param {Page} page */
export function loopView(page) {
  const { id, signal } = page;
  const range = rangeOf(page, '15m');
  const [title, trouble, notes, ring, list] = [h('div'), h('div'), h('div'), h('div'), h('div')];
  const [tiles, grid] = [h('div', { class: 'tiles' }), h('div', { class: 'charts' })];
  const eventsCard = card('Events', h('a', { href: href('events', { loop: id, ...range }) }, 'All events of this loop'), list);
  eventsCard.classList.add('flush');
  const pair = h('div', { class: 'pair' }, card('The cycle', 'share of all time; the rings divide busy time', ring), eventsCard);
  const tip = h('p', { class: 'muted tip' });
  const content = h('div', { hidden: true }, notes, tiles, pair, tip, grid);

  /** @type {Map<string, Chart>} */
  const charts = new Map();
  /** @type {{loop: Loop, reader: Reader, events: LoopEvent[], more: boolean} | undefined} */
  let data;
  /** @returns {[number, number]} */
  const shown = () => [Math.max(instant(range.from), Date.parse(data?.reader.series.start ?? '') || 0), instant(range.to)];
  page.root.append(h('div', { class: 'heading' }, title, rangePicker(range, shown)), trouble, content);

  let loaded = 0;
  const reload = keepLoaded(page, trouble, async () => {
    const [loop, series, events] = await Promise.all([
      get(`loops/${id}`, {}, signal), get(`loops/${id}/series`, range, signal), get('events', { loop: id, limit: MARKS, ...range }, signal),
    ]);
    const stall = range.to ? undefined : [...live.ongoing.values()].find((event) => event.loop === id && event.phase);
    const open = stall?.phase ? { phase: stall.phase, ms: Math.max(Date.parse(loop.time) - Date.parse(stall.start), 0) } : undefined;
    data = { loop, reader: new Reader(series, open), events: events.events, more: !!events.next };
    loaded = now();
    content.hidden = false;
    drawTop();
    if (!grid.matches(':active')) drawCharts(data); // or a drag would be lost
  }, 500);

  function drawTop() {
    if (!data) return;
    const { loop, reader } = data;
    const row = live.rows.get(id);
    const ongoing = [...live.ongoing.values()].filter((event) => event.loop === id);
    const events = withReports(data.events, range.to ? [] : ongoing);
    document.title = `${loop.service} · loopscope`;
    fill(title, h('h1', {}, loop.service, badge(row?.now?.liveness ?? (loop.liveness === 'exited' ? 'exited' : undefined))), h('p', {}, describe(loop)));
    fill(notes, notesOn(loop, reader));
    fill(tiles, figures(loop, reader, events, data.more));
    pair.hidden = !!loop.shared_poller;
    fill(ring, phases(loop, reader, ongoing.find((event) => event.type === 'stall')));
    fill(list, events.length ? feed(events.slice(0, LISTED)) : empty('No events in this range', 'Choose a longer range to look further back.'));
  }

  /** @param {NonNullable<typeof data>} loaded */
  function drawCharts({ loop, reader, events, more }) {
    const { start, step_s: step, watched } = reader.series;
    const backdrop = { times: watched.map((_, i) => Date.parse(start) / 1e3 + i * step), step, events };
    const wanted = (watched.includes(true) ? (loop.shared_poller ? sharedPlots : plots) : []).flatMap(({ title: name, hint, plot }) => {
      const drawing = plot(reader, loop);
      if (drawing && !charts.has(name)) charts.set(name, new Chart(name, hint, signal));
      return drawing ? [{ chart: /** @type {Chart} */ (charts.get(name)), drawing }] : [];
    });
    fill(tip, wanted.length > 0 && 'Drag across a chart to zoom. ▼ marks an event; click it to see the cause.',
      more && ` Only the latest ${MARKS} are marked; zoom in for earlier ones.`);
    arrange(grid, wanted.map(({ chart }) => chart.element));
    for (const { chart, drawing } of wanted) chart.show(drawing, backdrop);
  }

  listen(['tick', 'table', 'state'], () => {
    if (!range.to && live.rows.has(id) && now() - loaded > 200 * (data?.reader.series.step_s ?? 0)) reload();
    drawTop();
  }, signal);
  listen(['event'], (event) => {
    if (event.loop !== id) return;
    drawTop();
    if (!range.to) reload();
  }, signal);
}

/** @param {Loop} loop */
function describe(loop) {
  const container = [loop.namespace, loop.pod, loop.container_name ?? loop.container_id?.slice(0, 12)].filter(Boolean).join('/');
  const parts = [`${loop.runtime} ${loop.runtime_version ?? ''}`, `pid ${loop.pid}`, loop.thread, loop.script, container, `watched since ${moment(loop.start)}`];
  return [h('a', { href: href('', chosenRange()) }, 'Loops'), ' / ', parts.filter(Boolean).join(' · ')];
}

/**
 * @param {Loop} loop
 * @param {Reader} reader
 */
function notesOn(loop, reader) {
  const note = (/** @type {Child[]} */ ...text) => h('p', { class: 'notice' }, text);
  return [
    !reader.series.watched.includes(true) && note('Nothing was recorded of this loop in this range. ',
      h('a', { href: href(`loops/${loop.loop}`, { from: loop.start }) }, 'Show all of its life'), '.'),
    loop.shared_poller
      ? note('Several threads take turns at this poller, as in Go or tokio. One that stays away is no stall, so only polls are counted.')
      : loop.quiet && note('This is not a known event-loop runtime, so it is listed but raises no events. To get them, choose it with ',
        h('code', {}, '--pid'), ' or ', h('code', {}, '--include'), '.'),
  ];
}

/**
 * @param {Loop} loop
 * @param {Reader} reader
 * @param {LoopEvent[]} events
 * @param {boolean} more Whether the range has more events.
 */
function figures(loop, reader, events, more) {
  const wall = sum(reader.wall);
  const peak = (/** @type {number[] | undefined} */ column) => column && Math.max(...column);
  const turns = tile('Iterations', wall ? `${count((1e3 * sum(reader.family('turns').iterations ?? [])) / wall)}/s` : count(null), `${count(loop.iterations)} in all`);
  if (loop.shared_poller) return turns;
  const stalls = events.filter((event) => event.type === 'stall');
  const lag = reader.family('lag_ms');
  const lost = (/** @type {LoopEvent} */ event) => (live.ongoing.has(event.id) ? now() - Date.parse(event.start) : event.total_ms ?? event.duration_ms);
  const atLeast = more ? '≥ ' : '';
  return [
    tile('Utilization', percent(wall ? sum(reader.busy) / wall : null), 'over this range'),
    tile('Worst lag', duration(peak(lag.max)), lag.p99 && `p99 up to ${duration(peak(lag.p99))}`),
    tile('Stalls', atLeast + sum(stalls.map((event) => event.count ?? 1)),
      stalls.length ? `${atLeast}${duration(sum(stalls.map(lost)))} lost` : 'over this range', stalls.length ? 'bad' : ''),
    turns,
    tile('Pool queue', count(peak(reader.family('pool').queued)), loop.pool ? `at its deepest · ${plural(loop.pool.threads, 'thread')}` : 'no pool measured'),
  ];
}

/**
 * @param {Loop} loop
 * @param {Reader} reader
 * @param {LoopEvent | undefined} stall The one under way.
 */
function phases(loop, reader, stall) {
  const wall = sum(reader.wall);
  const utilization = wall ? sum(reader.busy) / wall : undefined;
  const timed = Object.entries(loop.phases ?? {});
  const seen = [...Object.keys(loop.phases ?? {}), stall?.phase ?? 'poll'];
  if (!loop.phase_note && seen.every((name) => name === 'poll')) {
    return [cycle([{ name: 'wait', share: utilization == null ? undefined : 1 - utilization }, { name: 'poll', share: utilization, stuck: !!stall }], utilization),
      h('p', { class: 'muted tip' }, 'No phase but polling has been seen in this loop, so all of its work counts as one.')];
  }
  const stops = PHASES.map((name) => ({
    name, stuck: !!stall && (stall.phase ?? loop.phase) === name,
    share: loop.phases?.[name] && wall ? sum(reader.phases[name] ?? []) / wall : undefined,
  }));
  const estimated = timed.some(([, phase]) => phase.estimated) && 'Estimated from samples, to keep the cost to the program low.';
  const note = timed.length && !loop.phase_note
    ? estimated
    : `Phases are not measured: ${loop.phase_note ?? 'run loopscope doctor to see what this host allows'}.`;
  const active = loop.now && loop.liveness !== 'exited' && loop.handles && `Active now: ${plural(sum(Object.values(loop.handles)), 'handle')}, ${plural(sum(Object.values(loop.requests ?? {})), 'request')}.`;
  return [cycle(stops, utilization), h('p', { class: 'muted tip' }, active, ' ', note)];
}
