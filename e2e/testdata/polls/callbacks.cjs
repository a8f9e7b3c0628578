// Start-up that takes long, and then one stall of the kind that the argument names, told as the puppet does.
const { execFileSync } = require('node:child_process');

/** @param {number} ms */
function hold(ms) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

/** @param {() => void} work */
function timed(work) {
  const start = performance.now();
  work();
  console.log('done 1:', performance.timeOrigin + start, performance.now() - start);
}

function waitForTimer() {
  const addon = { exports: () => {} };
  process.dlopen(addon, process.argv[3]);
  let done = false;
  setTimeout(() => (done = true), 400);
  while (!done) addon.exports();
}

const stall = () => timed(() => hold(400));
const kinds = {
  none: () => {},
  test: () => require('node:test').test('waits', () => timed(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400))),
  timer: () => {
    setTimeout(stall, 1);
    hold(5);
  },
  child: () => queueMicrotask(() => timed(() => execFileSync('sleep', ['0.4']))),
  afterChild: () => {
    execFileSync('true');
    hold(50);
    process.nextTick(stall);
  },
  beforeExit: () => process.once('beforeExit', stall),
  deasync: () => setTimeout(() => setImmediate(() => timed(waitForTimer)), 50),
};

console.log('ready', process.pid);
hold(300);
kinds[process.argv[2]]();
if (process.argv[2] !== 'none') setTimeout(() => {}, 20);
