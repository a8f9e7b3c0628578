// A flame graph, outermost frame on top. Each frame is a button that zooms to it.

import { h } from '../lib/dom.js';
import { percent, placeOf, plural } from '../lib/format.js';

const ROW = 22;
/** A frame with less of the width than this is left out until it is zoomed to. */
const NARROWEST = 0.004;

/** A branch's weight is its time, or its count where the samples have no time.
 * @typedef {{frame: Frame, count: number, weight: number, parent?: Branch, children: Map<string, Branch>}} Branch */

/**
 * @param {Sample[]} samples
 * @param {boolean} ownOnly Leave out the frames between the root and the user's outermost one.
 */
function treeOf(samples, ownOnly) {
  /** @type {Branch} */
  const root = { frame: { function: 'all samples' }, count: 0, weight: 0, children: new Map() };
  for (const { stack, count, ms } of samples) {
    const frames = (stack ?? []).toReversed();
    let node = root;
    root.count += count;
    root.weight += ms ?? count;
    for (const frame of frames.slice(ownOnly ? Math.max(frames.findIndex((f) => f.user), 0) : 0)) {
      const key = `${frame.function}\n${frame.file ?? frame.module}\n${frame.start_line}\n${frame.code_id}`;
      const child = node.children.get(key) ?? { frame, count: 0, weight: 0, parent: node, children: new Map() };
      node.children.set(key, child);
      child.count += count;
      child.weight += ms ?? count;
      node = child;
    }
  }
  return root;
}

/** @param {Sample[]} samples */
export function flameGraph(samples) {
  const graph = h('div', { class: 'flame' });
  const own = samples.some(({ stack }) => stack?.some((frame) => frame.user));
  const whole = h('input', { type: 'checkbox', role: 'switch', onchange: () => zoom(treeOf(samples, !whole.checked)) });

  /** @param {Branch} focus */
  function zoom(focus) {
    /** @type {Branch[]} */
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.unshift(node);
    const total = (above[0] ?? focus).weight;
    /** @type {HTMLElement[]} */
    const boxes = [];
    let rows = 0;

    /** @type {(node: Branch, depth: number, left: number, width: number) => void} */
    const box = (node, depth, left, width) => {
      const { frame } = node;
      rows = Math.max(rows, depth + 1);
      boxes.push(h('button', {
        class: frame.user ? 'user' : frame.file ? 'library' : 'native',
        title: `${frame.function} ${placeOf({ ...frame, line: frame.start_line })}\n${plural(node.count, 'sample')}, ${percent(node.weight / total)}`,
        style: { top: `${depth * ROW}px`, left: `${100 * left}%`, width: `${100 * width}%` },
        onclick: () => zoom(node)[depthOf(node)].focus({ preventScroll: true }),
      }, frame.file ? frame.function : frame.function.replace(/^(?:\w+::)+(?=\w+::)/, ''), h('span', {}, (frame.file ?? '').split('/').pop(), frame.code_id && `:${frame.start_line}`)));
    };
    /** @type {(node: Branch, depth: number, left: number) => void} */
    const place = (node, depth, left) => {
      if (node.weight < NARROWEST * focus.weight) return;
      box(node, depth, left / focus.weight, node.weight / focus.weight);
      for (const child of [...node.children.values()].sort((a, b) => b.weight - a.weight)) {
        place(child, depth + 1, left);
        left += child.weight;
      }
    };
    above.forEach((node, depth) => box(node, depth, 0, 1));
    place(focus, above.length, 0);
    graph.replaceChildren(...boxes);
    graph.style.height = `${rows * ROW}px`;
    return boxes;
  }

  zoom(treeOf(samples, own));
  const key = (/** @type {string} */ kind, /** @type {string} */ text) => h('span', {}, h('i', { class: `swatch ${kind}` }), text);
  return [graph, h('div', { class: 'legend' }, key('user', 'your code, in bold'), key('library', 'libraries'), key('native', 'native'),
    own && h('label', {}, whole, 'Show the runtime’s outer frames'))];
}

/**
 * @param {Branch} node
 * @returns {number}
 */
function depthOf(node) {
  return node.parent ? 1 + depthOf(node.parent) : 0;
}
