// One event: the verdict, the advice, where the time went, and the stack.

import { get, request } from '../lib/client.js';
import { fill, h } from '../lib/dom.js';
import { PHASES, causeName, count, duration, moment, percent, placeOf, plural, processOf, sum } from '../lib/format.js';
import { kindOf } from '../lib/kinds.js';
import { listen, live } from '../lib/live.js';
import { keepLoaded } from '../lib/refresh.js';
import { href, loopPath, span } from '../lib/route.js';
import { card, empty, facts, kindTag, lengthOf, sentence, swatch, when } from '../parts/bits.js';
import { flameGraph } from '../parts/flame.js';

/** @param {Page} page */
export function eventView(page) {
  const [trouble, head, lower] = [h('div'), h('div'), h('div', { class: 'stack-of-cards' })];
  const [left, right] = [h('div', { class: 'stack-of-cards' }), h('div', { class: 'stack-of-cards' })];
  const said = h('span', { class: 'muted', role: 'status' });
  const actions = h('div', { class: 'actions' });
  page.root.append(trouble, head, actions, h('div', { class: 'pair wide-first' }, left, right), lower);

  // The stack and the graph hold state that a reader has set, so they are redrawn only on change.
  let [stackDrawn, samplesDrawn] = ['', ''];
  const reload = keepLoaded(page, trouble, async () => {
    /** @type {Explained} */
    const event = await get(`events/${page.id}`, {}, page.signal);
    document.title = `${event.service}: ${kindOf(event).label.toLowerCase()} · loopscope`;
    fill(head, verdict(event));
    fill(actions, buttons(event, said), said);
    fill(right, breakdown(event), card('Details', '', details(event)));
    const stack = JSON.stringify([event.stack, event.workers, event.advice, event.culprit]);
    if (stack !== stackDrawn) {
      stackDrawn = stack;
      fill(left, h('section', { class: 'card advice' }, h('h2', {}, 'What to do'), h('p', {}, event.advice)), stackCard(event), workers(event));
    }
    const samples = event.samples ?? [];
    const taken = sum(samples.map((s) => s.count));
    const sampled = `${taken} ${event.flight?.length}`;
    if (sampled !== samplesDrawn) {
      samplesDrawn = sampled;
      fill(lower, samples.length > 0 && card('Flame graph', `${plural(taken, 'sample')} · click a frame to zoom`, flameGraph(samples)), flight(event));
    }
  }, 200);
  listen(['event'], (event) => { if (event.id === page.id) reload(); }, page.signal);
}

/** @param {Explained} event */
function verdict(event) {
  const going = live.ongoing.has(event.id);
  return h('div', { class: `verdict${going ? ' ongoing' : ''}` },
    h('p', {}, kindTag(event), h('strong', {}, lengthOf(event)),
      going ? h('b', { class: 'now' }, 'going on') : when(event.start),
      !going && event.state === 'ongoing' && h('span', {}, 'It had not ended when watching stopped.')),
    h('h1', {}, sentence(event)));
}

/**
 * @param {Explained} event
 * @param {HTMLElement} said
 */
function buttons(event, said) {
  const start = Date.parse(event.start);
  const margin = Math.max(60e3, event.duration_ms);
  const path = `events/${encodeURIComponent(event.id)}`;
  /** @type {(action: () => Promise<void>) => () => void} */
  const reporting = (action) => () => action().catch((error) => fill(said, `That failed: ${error.message}`));

  async function copy() {
    const text = `${await (await request(`${path}/text`)).text()}\n${location.href}\n`;
    try {
      await navigator.clipboard.writeText(text);
      fill(said, 'Copied.');
    } catch {
      // Browsers keep the clipboard from pages that came over plain HTTP from another host.
      const area = Object.assign(h('textarea', { readonly: true, rows: 12, 'aria-label': 'The event as text' }), { value: text });
      fill(said, 'Copy this:', area);
      area.select();
    }
  }
  async function save() {
    const url = URL.createObjectURL(await (await request(`${path}/pprof`)).blob());
    h('a', { href: url, download: `loopscope-${event.id}.pb.gz` }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60e3);
  }
  return [
    h('a', { class: 'button primary', href: href(loopPath(event), span(start - margin, start + event.duration_ms + margin)) }, 'The loop at that time'),
    h('a', { class: 'button', href: href('events', { fingerprint: event.fingerprint, from: '7d' }) }, 'Events like this'),
    h('button', { name: 'copy', onclick: reporting(copy) }, 'Copy as text'),
    !!(event.samples ?? event.stack) && h('button', { name: 'pprof', onclick: reporting(save) }, 'Save as pprof'),
  ];
}

/** @param {Explained} event */
function breakdown(event) {
  if (!kindOf(event).has_cause) return null;
  const parts = Object.entries(event.breakdown_ms ?? {}).filter(([, ms]) => ms > 0).sort(([, a], [, b]) => b - a);
  const total = sum(parts.map(([, ms]) => ms));
  if (!total) return card('Where the time went', '', h('p', { class: 'muted' }, 'Not measured. This takes the scheduler’s view, which ', h('code', {}, 'sudo loopscope agent'), ' has.'));
  return card('Where the time went', duration(total),
    h('div', { class: 'bar', 'aria-hidden': true }, parts.map(([cause, ms]) => h('i', { style: { flexGrow: ms / total, background: `var(--${cause})` } }))),
    h('table', { class: 'spent' }, parts.map(([cause, ms]) => h('tr', {},
      h('td', {}, swatch(cause), causeName(cause)), h('td', { class: 'number' }, duration(ms)), h('td', { class: 'number muted' }, percent(ms / total))))));
}

/** @param {Explained} event */
function details(event) {
  const code = (/** @type {string | undefined} */ text) => text && h('code', {}, text);
  return facts([
    ['Began', `${moment(event.start)}${event.began_before_attach ? ', or earlier: it was under way when watching began' : ''}`],
    ['Loop', h('a', { href: href(loopPath(event)) }, `${event.service} (${processOf(event)})`)],
    ['Version', event.runtime_version && `${event.runtime} ${event.runtime_version}`],
    ['Phase', event.phase],
    ['Syscall', code(event.syscall)],
    ['Waiting for', code(event.target)],
    ['Handle', event.handle],
    ['Callback', code(event.callback)],
    ['Folded', event.count && `the longest of ${event.count} alike, ${duration(event.total_ms)} in all`],
    ['Rate', event.turns_per_second && `${count(event.turns_per_second)} turns a second`],
    ['Threads', event.threads],
    ['Deepest queue', event.max_queued],
    ['Longest wait', event.max_wait_ms && duration(event.max_wait_ms)],
    ['Held by', event.work ?? event.held_by],
  ]);
}

/**
 * @param {Frame[]} frames
 * @param {Frame} [culprit]
 */
function frameList(frames, culprit) {
  const blamed = culprit && frames.find((frame) => frame.user);
  return h('ol', { class: 'frames' }, frames.map((frame) => h('li', { class: frame === blamed ? 'user culprit' : frame.user && 'user' },
    h('code', {}, frame.function), frame === blamed && h('b', {}, 'culprit'), h('span', {}, placeOf(frame)))));
}

/** @param {Explained} event */
function stackCard(event) {
  const frames = event.stack ?? [];
  if (!frames.length) {
    return kindOf(event).has_cause && card('Stack', '', empty('No stack was taken', event.stack_note
      ?? ['It may have ended before the first sample. If no event has one, ', h('code', {}, 'loopscope doctor'), ' says what is lacking.']));
  }
  const own = frames.filter((frame) => frame.user);
  return card(own.length ? own[0].package ?? 'Your code' : 'Stack', 'the stack with the most time, innermost first',
    own.length > 0 && frameList(own, event.culprit),
    own.length
      ? own.length < frames.length && h('details', {}, h('summary', {}, `The whole stack, ${plural(frames.length, 'frame')}`), frameList(frames))
      : frameList(frames),
    event.stack_cut && h('p', { class: 'muted tip' }, 'Outer frames are left out.'),
    event.stack_note && h('p', { class: 'muted tip' }, event.stack_note));
}

/** @param {Explained} event */
function workers(event) {
  return event.workers && card('What the pool’s threads were doing', '', event.workers.map((worker, i) => h('details', { open: i === 0 },
    h('summary', {}, [`Thread ${worker.tid ?? i + 1}`, worker.job, worker.syscall, worker.target].filter(Boolean).join(' · ')),
    worker.stack ? frameList(worker.stack) : h('p', { class: 'muted tip' }, 'No stack was taken.'))));
}

/** @param {Explained} event */
function flight(event) {
  const turns = event.flight?.slice(-12) ?? [];
  const used = PHASES.filter((phase) => turns.some((turn) => turn.phases_ms?.[phase]));
  return turns.length > 0 && card('The iterations before', 'oldest first', h('div', { class: 'scroll' }, h('table', { class: 'flight' },
    h('thead', {}, h('tr', {}, ['Before the stall', 'wait', ...used].map((name) => h('th', { class: 'number', scope: 'col' }, name)))),
    h('tbody', {}, turns.map((turn) => h('tr', {},
      [Math.max(Date.parse(event.start) - Date.parse(turn.start), 0), turn.wait_ms, ...used.map((phase) => turn.phases_ms?.[phase] ?? 0)]
        .map((ms) => h('td', { class: 'number' }, duration(ms)))))))));
}
