// Reads lines of "NAME MILLISECONDS", and stalls its loop in that way for about that long. Each
// stall is a function whose line to blame ends in "culprit NAME". It runs in a scratch folder.
const { execFileSync, execSync, spawn, spawnSync } = require('node:child_process');
const crypto = require('node:crypto');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const net = require('node:net');
const readline = require('node:readline');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');
const zlib = require('node:zlib');

let ms = 0;
let deadline = 0;
const early = () => performance.now() < deadline;
const begin = () => { deadline = performance.now() + ms; };
const orders = Array.from({ length: 20_000 }, (_, id) => ({ id, note: `hunter2-${id}`, total: Math.sin(id) }));

/** Runs a job in a callback of its own. @param {() => unknown} job */
const alone = (job) => new Promise((resolve) => { setTimeout(() => { begin(); resolve(job()); }, 5); });

/**
 * Runs a job on a FIFO with which a shell script plays slow storage. The script's "delay" counts
 * from the start of the job.
 * @param {string} script @param {() => void} job
 */
async function withSlowFile(script, job) {
  fs.rmSync('slow', { force: true });
  execFileSync('mkfifo', ['slow']);
  const storage = spawn('sh', ['-c', `delay() { read -r _; sleep ${ms / 1000}; }; echo; ${script}`]);
  await once(storage.stdout, 'data');
  await alone(() => { storage.stdin.write('\n'); job(); });
}

function checkSlug() {
  do /^([a-z]+-?)+$/.test(`${'b'.repeat(21)}?`); while (early()); // culprit checkSlug
}

function exportOrders() {
  do JSON.parse(JSON.stringify(orders)); while (early()); // culprit exportOrders
}

function deriveKey() {
  do crypto.pbkdf2Sync('hunter2', 'pepper', 20_000, 32, 'sha512'); while (early()); // culprit deriveKey
}

function archive() {
  const data = crypto.randomBytes(1 << 19);
  do zlib.gzipSync(data); while (early()); // culprit archive
}

function rankOrders() {
  const notes = orders.map((order) => order.note).reverse();
  do notes.toSorted(); while (early()); // culprit rankOrders
}

function simulate() {
  for (let x = 1; early();) for (let i = 0; i < 50_000; i++) x = Math.cbrt(x + i); // culprit simulate
}

function transcode() {
  // (func (export "f") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
  const code = Buffer.from('0061736d0100000001050160017f0003020100070501016600000a10010e000340200041016b22000d000b0b', 'hex');
  const countDown = /** @type {(n: number) => void} */ (new WebAssembly.Instance(new WebAssembly.Module(code)).exports.f);
  do countDown(1e7); while (early()); // culprit transcode
}

/** @param {number} depth @returns {number} */
function flatten(depth) {
  if (depth > 0) return flatten(depth - 1) + 1;
  // The work makes next to no garbage: each collection would have to walk this deep stack.
  do crypto.pbkdf2Sync('flat', 'pepper', 20_000, 32, 'sha512'); while (early()); // culprit flatten
  return 0;
}

async function pollCache() {
  while (early()) await JSON.stringify(orders.slice(0, 500)); // culprit pollCache
}

/** @param {(value?: unknown) => void} done */
function drainQueue(done) {
  JSON.stringify(orders.slice(0, 500)); // culprit drainQueue
  process.nextTick(early() ? drainQueue : done, done);
}

function convertImage() {
  spawnSync('sleep', [String(ms / 1000)]); // culprit convertImage
}

function askGit() {
  do execSync('sleep 0.01'); while (early()); // culprit askGit
}

function readConfig() {
  fs.readFileSync('slow'); // culprit readConfig
}

function openConfig() {
  fs.closeSync(fs.openSync('slow', 'r')); // culprit openConfig
}

function appendLog() {
  fs.writeFileSync('slow', Buffer.alloc(1 << 20)); // culprit appendLog
}

function takeLock() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms); // culprit takeLock
}

function tidyUp() {
  do globalThis.gc?.(); while (early()); // culprit tidyUp
}

/** @param {number} length */
function smallJob(length) {
  for (const until = performance.now() + length; performance.now() < until;);
}

/** @param {net.Server} server */
async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { host: '127.0.0.1', port: /** @type {net.AddressInfo} */ (server.address()).port };
}

/** @type {Record<string, () => Promise<unknown>>} */
const stalls = {
  ...Object.fromEntries(
    [checkSlug, deriveKey, archive, rankOrders, simulate, transcode, pollCache, convertImage, askGit, takeLock, tidyUp]
      .map((job) => [job.name, () => alone(() => { fs.writeSync(1, 'holding\n'); return job(); })]),
  ),
  flatten: () => alone(() => flatten(2000)),
  drainQueue: () => alone(() => new Promise(drainQueue)),
  readConfig: () => withSlowFile('exec 3>slow; delay', readConfig),
  openConfig: () => withSlowFile('delay; : >slow', openConfig),
  appendLog: () => withSlowFile('exec 3<slow; delay; cat <&3 >/dev/null', appendLog),
  async exportOrders() {
    const server = http.createServer((_, response) => { begin(); exportOrders(); response.end(); });
    const [response] = await once(http.get({ ...await listen(server), agent: false }), 'response');
    response.resume();
    server.close();
  },
  async worker() {
    const worker = new Worker(__filename);
    await once(worker, 'message');
    worker.postMessage(ms);
    await once(worker, 'exit');
  },
  async dependency() {
    fs.mkdirSync('node_modules', { recursive: true });
    fs.writeFileSync('node_modules/cron.js', `module.exports = (ms, done) => setTimeout(function sweep() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms); done(); }, 5);`);
    await new Promise((done) => { require(`${process.cwd()}/node_modules/cron.js`)(ms, done); });
  },
  manyTimers: () => alone(() => {
    const jobs = Array.from({ length: ms }, () => new Promise((done) => { setTimeout(() => done(smallJob(1)), 5); }));
    smallJob(7); // All are then due at once. Otherwise the loop may poll between two of them.
    return Promise.all(jobs);
  }),
  async manySockets() {
    const server = net.createServer((socket) => socket.on('data', () => smallJob(2)).write('hello'));
    const address = await listen(server);
    const clients = Array.from({ length: ms / 2 }, () => net.connect(address));
    await Promise.all(clients.map((client) => once(client, 'data')));
    await Promise.all(clients.map((client) => once(client.end('job'), 'close')));
    server.close();
  },
  async exitSlowly() {
    process.on('exit', simulate);
    process.on('beforeExit', begin);
    process.stdin.destroy();
  },
};

async function serve() {
  await alone(() => fs.writeSync(1, 'ready\n'));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, length] = line.split(' ');
    ms = Number(length);
    await stalls[name]();
    await alone(() => fs.writeSync(1, `done ${line}\n`));
  }
}

if (isMainThread) {
  serve();
} else {
  parentPort?.once('message', (length) => { ms = length; alone(simulate).then(() => alone(begin)); });
  setTimeout(() => parentPort?.postMessage('ready'), 200);
}
