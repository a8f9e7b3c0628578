// Stalls for the benchmarks.
//   hold MS DEPTH FILE   stalls of MS each without pause, DEPTH calls deep, counting its work in FILE
//   fleet N              fifty stalls, one after another, spread over N child processes
const { fork } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');

const [mode, first, depth, file] = process.argv.slice(2);
const rows = Array.from({ length: 1000 }, (_, id) => ({ id, name: `row ${id}` }));
const done = new BigUint64Array(1);
const counter = file ? fs.openSync(file, 'w') : -1;

/** @param {number} ms @param {number} calls @returns {number} */
function work(ms, calls) {
  if (calls > 0) return work(ms, calls - 1) + 1;
  for (const until = performance.now() + ms; performance.now() < until; done[0]++) {
    JSON.parse(JSON.stringify(rows));
    if (file) fs.writeSync(counter, done, 0, 8, 0);
  }
  return 0;
}

function hold() {
  console.log('holding');
  work(Number(first), Number(depth));
  setImmediate(hold);
}

async function fleet() {
  const children = [];
  while (children.length < Number(first)) {
    children.push(fork(__filename, ['member']));
    await once(children[children.length - 1], 'message');
  }
  for (let i = 0; i < 50; i++) {
    children[i % children.length].send('stall');
    await once(children[i % children.length], 'message');
  }
  console.log('all have stalled');
}

if (mode === 'hold') setTimeout(hold, 50);
if (mode === 'fleet') fleet();
if (mode === 'member') {
  setTimeout(() => process.send?.('ready'), 10);
  process.on('message', () => process.send?.(work(120, 0)));
}
