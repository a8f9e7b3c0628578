// A worker that sleeps in Atomics.wait, in the way that the argument names.
const net = require('node:net');
const { Worker, isMainThread, parentPort, receiveMessageOnPort, workerData } = require('node:worker_threads');

/** @param {number} ms */
function compute(ms) {
  for (const end = Date.now() + ms; Date.now() < end;);
}

/** @param {number} [ms] */
function sleep(ms) {
  Atomics.wait(workerData.signal, 0, 0, ms);
  Atomics.store(workerData.signal, 0, 0);
}

/** @type {Record<string, () => void>} */
const workers = {
  // As Piscina and Tinypool do, it takes its tasks without its loop.
  pool() {
    for (;;) {
      sleep();
      for (let task; (task = receiveMessageOnPort(parentPort));) compute(task.message);
    }
  },
  timer() {
    setTimeout(() => {}, 300);
    sleep();
  },
  socket() {
    const server = net.createServer().listen(0, '127.0.0.1', () => setTimeout(() => {
      parentPort.postMessage(server.address().port);
      sleep();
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
  worker.on('message', (port) => net.connect(port, '127.0.0.1'));
  worker.on('online', async () => {
    await pause(600);
    worker.postMessage('begin');
    await pause(600);
    for (let task = 0; name === 'pool' && task < 20; task++) {
      wake(2);
      await pause(20);
    }
    wake(300);
    await pause(700);
    process.exit();
  });
} else {
  parentPort.once('message', workers[workerData.name]);
}
