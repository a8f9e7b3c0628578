// A worker that sleeps in Atomics.wait, in the way that the argument names. It prints for how long
// it has kept something waiting.
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const { Worker, isMainThread, parentPort, receiveMessageOnPort, workerData } = require('node:worker_threads');

/** @param {number} since */
const tell = (since) => fs.writeSync(1, `held ${Date.now() - since}\n`);

/**
 * Its garbage has the thread wait for V8's own locks, which are no parks.
 * @param {number} ms
 */
function compute(ms) {
  const start = Date.now();
  for (const kept = []; Date.now() < start + ms;) kept[Math.floor(Math.random() * 1e4)] = new Array(100);
  if (ms > 100) tell(start);
}

function sleep() {
  Atomics.wait(workerData.signal, 0, 0);
  Atomics.store(workerData.signal, 0, 0);
}

/** @type {Record<string, () => void>} */
const workers = {
  // As Piscina and Tinypool do, it takes its tasks without its loop.
  pool() {
    parentPort.postMessage(0);
    for (;;) {
      sleep();
      for (let task; (task = receiveMessageOnPort(parentPort));) compute(task.message);
    }
  },
  timer() {
    const due = Date.now() + 300;
    setTimeout(() => {}, 300);
    parentPort.postMessage(0);
    sleep();
    tell(due);
  },
  socket() {
    const server = net.createServer().listen(0, '127.0.0.1', () => setTimeout(() => {
      const start = Date.now();
      net.connect(server.address().port, '127.0.0.1');
      process.nextTick(() => {
        parentPort.postMessage(0);
        sleep();
        tell(start);
      });
    }, 20));
  },
};

if (isMainThread) {
  const name = process.argv[2];
  const signal = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(__filename, { workerData: { name, signal } });
  /** @param {number} task */
  const wake = (task) => {
    worker.postMessage(task);
    Atomics.store(signal, 0, 1);
    Atomics.notify(signal, 0);
  };
  /** @param {number} ms */
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  worker.on('online', async () => {
    await pause(400);
    worker.postMessage('begin');
    await once(worker, 'message');
    await pause(600);
    for (let task = 0; name === 'pool' && task < 20; task++) {
      wake(2);
      await pause(20);
    }
    wake(300);
    await pause(name === 'pool' ? 700 : 200);
    process.exit();
  });
} else {
  parentPort.once('message', workers[workerData.name]);
}
