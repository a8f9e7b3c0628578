// Twenty loops that stall without pause, each time in another function and under a deep stack.
const { Worker, isMainThread } = require('node:worker_threads');

if (isMainThread) {
  for (let i = 0; i < 20; i++) new Worker(__filename);
} else {
  const cell = new Int32Array(new SharedArrayBuffer(4));
  const descend = (depth, last) => (depth ? descend(depth - 1, last) + 1 : last(cell));
  let count = 0;
  setInterval(() => {
    const culprit = new Function(`return function culprit${count++}(cell) { Atomics.wait(cell, 0, 0, 120); }`)();
    descend(60 + (count % 50), culprit);
  }, 1);
}
