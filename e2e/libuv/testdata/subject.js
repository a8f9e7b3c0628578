// A Node.js program that spends known times in its phases and fills its pool, as its input or its
// argument tells it. After each command it prints "done COMMAND" and what it has measured itself.
'use strict';
const { spawnSync } = require('node:child_process');
const crypto = require('node:crypto');
const dgram = require('node:dgram');
const dns = require('node:dns/promises');
const { once } = require('node:events');
const fs = require('node:fs');
const readline = require('node:readline');
const { setTimeout: sleep, setImmediate: immediate } = require('node:timers/promises');
const { promisify } = require('node:util');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');
const zlib = require('node:zlib');

const THREADS = 4;

/** @param {number} ms @returns {number} how long it really took */
function spend(ms) {
  const start = performance.now();
  while (performance.now() - start < ms);
  return performance.now() - start;
}

/** @template T @param {number} count @param {(i: number) => T} make @returns {T[]} */
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

/**
 * Starts jobs of which only so many run at once. Each of the others waits until one has ended.
 * @param {number} count @param {number} atOnce @param {(i: number) => Promise<unknown>} job
 */
async function overfill(count, atOnce, job) {
  /** @type {number[]} */
  const ends = [];
  const starts = await Promise.all(times(count, async (i) => {
    const running = job(i);
    const start = performance.now();
    await running;
    ends.push(performance.now());
    return start;
  }));
  const waits = starts.slice(atOnce).map((start, i) => ends[i] - start);
  return { peak: count - atOnce, queued: waits.reduce((a, b) => a + b), longest: Math.max(...waits) };
}

/** Holds every thread in the opening of a FIFO, and queues six stats. @param {string} fifo */
function blockOn(fifo) {
  return Promise.all([
    ...times(THREADS, () => promisify(fs.open)(fifo, 'r')),
    ...times(6, () => fs.promises.stat('.')),
  ]);
}

/** Answers every question on loopback with 127.0.0.1, after a while. */
async function startResolver() {
  const socket = dgram.createSocket('udp4');
  socket.on('message', async (question, from) => {
    const answer = Buffer.concat([question, Buffer.from([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1])]);
    answer.writeUInt16BE(0x8180, 2);
    answer.writeUInt16BE(1, 6);
    await sleep(200);
    socket.send(answer, from.port, from.address);
  });
  await once(socket.bind(53, '127.0.0.1'), 'listening');
  return socket;
}

/** @type {Record<string, (argument: string) => Promise<unknown>>} */
const commands = {
  async rounds() {
    const spent = { timers: 0, poll: 0, check: 0, utilization: 0 };
    for (let i = 0; i < 10; i++) {
      await sleep(60);
      spent.timers += spend(35);
      await fs.promises.stat('.');
      spent.poll += spend(40);
      await immediate();
      spent.check += spend(25);
    }
    // The child is waited for in a loop of its own, and all that time is this phase's.
    await sleep(1);
    const start = performance.now();
    spawnSync('sleep', ['0.08']);
    spent.timers += performance.now() - start;
    await sleep(1);
    spent.utilization = performance.eventLoopUtilization().utilization;
    return spent;
  },
  async hire() {
    const worker = new Worker(__filename);
    await once(worker, 'message');
    commands.delegate = async () => {
      worker.postMessage('rounds');
      return (await once(worker, 'message'))[0];
    };
  },
  async files(fifo) {
    const blocked = blockOn(fifo);
    const start = performance.now();
    await sleep(400);
    fs.openSync(fifo, 'w');
    const longest = performance.now() - start;
    await blocked;
    return { peak: 6, queued: 6 * longest, longest };
  },
  async stuck(fifo) {
    void blockOn(fifo);
  },
  hashes: () => overfill(12, THREADS, () => promisify(crypto.pbkdf2)('password', 'salt', 250_000, 64, 'sha512')),
  async lookups() {
    const resolver = await startResolver();
    const truth = await overfill(6, THREADS / 2, (i) => dns.lookup(`host${i}.test.`, 4));
    resolver.close();
    return truth;
  },
  random: () => promisify(crypto.randomFill)(Buffer.alloc(1)).then(() => ({})),
  async others(addon) {
    require(addon);
    await promisify(zlib.deflateRaw)('text');
    await promisify(crypto.scrypt)('password', 'salt', 16, { N: 16 });
  },
  /** @param {string} [workMs] How long to work after each job. */
  async flood(workMs) {
    let jobs = 0;
    const end = performance.now() + 2500;
    await Promise.all(times(16, async () => {
      for (; performance.now() < end; jobs++) {
        await fs.promises.stat('.');
        if (workMs) spend(Number(workMs));
      }
    }));
    return { jobs };
  },
};

/** @param {string} line */
async function obey(line) {
  const [name, argument] = line.split(' ');
  console.log('done', name, JSON.stringify((await commands[name](argument)) ?? {}));
}

if (!isMainThread) {
  parentPort?.on('message', async (name) => parentPort?.postMessage(await commands[name]('')));
  parentPort?.postMessage('ready');
} else if (process.argv[2]) {
  void obey(process.argv[2]);
} else {
  readline.createInterface({ input: process.stdin }).on('line', obey);
  crypto.randomBytes(1, () => console.log('done starting {}'));
}
