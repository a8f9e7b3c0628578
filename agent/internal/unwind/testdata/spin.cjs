// Holds its loop for ever in the way that its argument names. A comment "at NAME" marks the line
// on which the function NAME is to be found.
const fs = require('node:fs');
const { Worker, isMainThread } = require('node:worker_threads');

const ready = () => fs.writeSync(1, `thread ${fs.readlinkSync('/proc/thread-self').split('/').pop()}\n`);
const cell = new Int32Array(new SharedArrayBuffer(4));

/** @param {number} n */
function scramble(n) {
  const seed = n | 1;
  return Math.sin(seed) * Math.cos(seed) * Math.tan(seed); // at scramble
}

/** @param {number} n */
function fold(n) {
  const next = n + 1;
  return scramble(next) + 1; // at fold
}

// Entered once, so it is optimized by on-stack replacement, with its callees inlined.
function crunch() {
  let sum = 0;
  for (let i = 0; sum !== 0.5; i = (i + 1) & 0xffff) {
    sum += fold(i); // at crunch
  }
}

/** @param {number} ms */
function nap(ms) {
  const began = ms * 2;
  Atomics.wait(cell, 0, 0, ms); // at nap
  return began;
}

/** @param {number} ms */
function relay(ms) {
  const twice = ms + ms;
  return nap(ms) + twice; // at relay
}

function warmThenBlock() {
  for (let i = 0; i < 20000; i++) relay(0);
  ready();
  relay(1e9); // at warmThenBlock
}

class 倉庫 {
  數える𠀀() {
    nap(1e9); // at 數える𠀀
  }
}

const handlers = { onOrder() {} };
handlers.onOrder = function () {
  nap(1e9); // at handlers.onOrder
};

/** @param {number} depth @returns {number} */
function descend(depth) {
  return 1 + (depth > 0 ? descend(depth - 1) : nap(1e9)); // at descend
}

function backtrack() {
  const text = `${'a'.repeat(60)}!`;
  return /^(a+)+$/.test(text); // at backtrack
}

function readInput() {
  return fs.readSync(0, Buffer.alloc(1)); // at readInput
}

function digest() {
  const data = Buffer.alloc(1 << 26);
  for (;;) require('node:crypto').createHash('sha512').update(data); // at digest
}

async function resumed() {
  await null;
  nap(1e9); // at resumed
}

/** @type {Record<string, () => unknown>} */
const ways = {
  crunch, backtrack, digest, resumed,
  read: readInput,
  unicode: () => new 倉庫().數える𠀀(),
  inferred: () => handlers.onOrder(),
  deep: () => descend(3000),
};

const way = isMainThread ? process.argv[2] : 'crunch';
setTimeout(() => {
  if (way === 'worker') return new Worker(__filename);
  if (way === 'warm') return warmThenBlock();
  ready();
  return ways[way]();
}, 1);
