// The live table, kept up to date from the server's stream.

import { ApiError, request } from './client.js';

/** The length of a heartbeat. */
export const BEATS = 180;

/** The server sends a tick each second, so a longer silence than this is a dead connection. */
const SILENCE_MS = 6000;

export const live = {
  /** @type {Map<string, Row>} */
  rows: new Map(),
  /** @type {Map<string, LoopEvent>} */
  ongoing: new Map(),
  /** @type {'connecting' | 'live' | 'lost'} */
  state: 'connecting',
  /** When the server last spoke, by its clock. */
  heard: 0,
  /** The server's clock less ours. */
  skew: 0,
};

/** The time by the server's clock. */
export function now() {
  return Date.now() + live.skew;
}

/** @typedef {'state' | 'table' | 'tick' | 'event'} Topic */
const topics = new EventTarget();

/**
 * @param {Topic[]} names
 * @param {(event: LoopEvent) => void} listener It is given the event, if the topic is "event".
 * @param {AbortSignal} [signal]
 */
export function listen(names, listener, signal) {
  for (const name of names) topics.addEventListener(name, (e) => listener(/** @type {CustomEvent} */ (e).detail), { signal });
}

/**
 * @param {Topic} name
 * @param {LoopEvent} [detail]
 */
function tell(name, detail) {
  topics.dispatchEvent(new CustomEvent(name, { detail }));
}

/** @param {typeof live.state} state */
function setState(state) {
  if (live.state === state) return;
  live.state = state;
  tell('state');
}

const handlers = {
  /** @param {{rows: Row[], ongoing: LoopEvent[]}} table */
  table({ rows, ongoing }) {
    live.rows = new Map(rows.map((row) => [row.loop, row]));
    live.ongoing = new Map(ongoing.map((event) => [event.id, event]));
    setState('live');
    tell('table');
  },

  /** @param {{added?: Row[], beats?: (Vitals & {loop: string, beat: string})[], removed?: string[], over?: string[]}} tick */
  tick({ added = [], beats = [], removed = [], over = [] }) {
    for (const row of added) live.rows.set(row.loop, row);
    for (const beat of beats) {
      const row = live.rows.get(beat.loop);
      if (row) Object.assign(row, { now: beat, heartbeat: ((row.heartbeat ?? '') + beat.beat).slice(-BEATS) });
    }
    for (const id of removed) live.rows.delete(id);
    for (const id of over) live.ongoing.delete(id);
    tell(over.length ? 'table' : 'tick'); // no report will correct what the views hold
  },

  /** @param {{event: LoopEvent, loop?: Pulse}} news */
  event({ event, loop }) {
    if (event.state === 'ongoing') live.ongoing.set(event.id, event);
    else live.ongoing.delete(event.id);
    Object.assign(live.rows.get(event.loop) ?? {}, loop);
    tell('event', event);
  },
};

/**
 * Reads the stream until it ends. EventSource cannot send a header, so this uses fetch.
 * @param {AbortSignal} signal
 */
async function read(signal) {
  const silence = new AbortController();
  const wait = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = wait();
  const response = await request('stream', { signal: AbortSignal.any([signal, silence.signal]) });
  const reader = /** @type {ReadableStream<BufferSource>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    clearTimeout(timer);
    timer = wait();
    const frames = (rest + chunk.value).split('\n\n');
    rest = frames.pop() ?? '';
    for (const frame of frames) {
      const head = /^event: (table|tick|event)\ndata: /.exec(frame);
      if (!head) continue;
      const message = JSON.parse(frame.slice(head[0].length));
      live.heard = Date.parse(message.time);
      // A message is only ever late, so the highest reading is the truest.
      live.skew = Math.max(live.heard - Date.now(), head[1] === 'table' ? -Infinity : live.skew - 5);
      handlers[/** @type {keyof typeof handlers} */ (head[1])](message);
    }
  }
}

/** @type {AbortController | undefined} */
let following;

export function disconnect() {
  following?.abort();
}

/**
 * Follows the stream, and keeps trying until the token is refused or `disconnect` is called. A
 * hidden tab does not: a browser has only six connections to a server, for all its tabs.
 */
export async function connect() {
  disconnect();
  if (document.hidden) return;
  const { signal } = (following = new AbortController());
  while (!signal.aborted) {
    const error = await read(signal).catch((e) => e);
    if (signal.aborted || (error instanceof ApiError && error.status === 401)) return;
    setState('lost');
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}
