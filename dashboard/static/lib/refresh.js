import { ApiError } from './client.js';
import { fill, h } from './dom.js';
import { listen } from './live.js';

/**
 * Runs `load` now and after each reconnection, and returns a function that asks for another
 * run. Runs never overlap and are at least `gap` ms apart. A failure is explained in `trouble`.
 * @param {Page} page
 * @param {HTMLElement} trouble
 * @param {() => Promise<void>} load
 */
export function keepLoaded(page, trouble, load, gap = 1000) {
  let running = false;
  let again = false;
  async function run() {
    again = true;
    if (running) return;
    for (running = true; again && !page.signal.aborted;) {
      again = false;
      await load().then(() => fill(trouble), (error) => fill(trouble, explain(error)));
      await new Promise((resolve) => setTimeout(resolve, gap));
    }
    running = false;
  }
  listen(['table'], run, page.signal);
  run();
  return run;
}

/** @param {Error} error */
function explain(error) {
  if (error.name === 'AbortError') return null;
  if (!(error instanceof ApiError)) {
    if (error.name !== 'TypeError' || !/fetch|network|load failed/i.test(error.message)) reportError(error);
    return h('p', { class: 'notice warn' }, 'This could not be loaded. The page tries again once the server answers.');
  }
  const sentence = error.message.charAt(0).toUpperCase() + error.message.slice(1);
  return h('p', { class: 'notice warn' }, `${sentence}. `, h('a', { href: '#/' }, 'Go to the loops'));
}
