// A Node.js server that answers as puppet.c does.
const { execSync, spawnSync } = require('node:child_process');
const { pbkdf2 } = require('node:crypto');
const fs = require('node:fs');
const http = require('node:http');
const readline = require('node:readline');
const vm = require('node:vm');
const { Worker, isMainThread, workerData } = require('node:worker_threads');

const now = () => performance.timeOrigin + performance.now();
const say = (text) => fs.writeSync(1, `${text}\n`);

function burn(ms) {
  for (const end = now() + ms; now() < end;);
}

function chain(ms, step) {
  const end = now() + ms;
  return new Promise((resolve) => {
    const next = () => (now() < end ? step(next) : resolve());
    next();
  });
}

const commands = {
  cpu: burn,
  nested: (ms) => spawnSync('sleep', [String(ms / 1000)]),
  busy: (ms) => chain(ms, (next) => { burn(0.2); setImmediate(next); }),
  spin: (ms) => chain(ms, setImmediate),
  timers: async (n) => { while (n--) await new Promise((resolve) => setTimeout(resolve, 5)); },
  worker: (ms) => new Promise((resolve) => new Worker(__filename, { workerData: ms }).on('online', resolve)),
  watchdog: (n) => { while (n--) vm.runInThisContext('1', { timeout: 1000 }); },
  hashes: (n) => Promise.all(Array.from({ length: n }, () => new Promise((resolve) => pbkdf2('a', 'b', 2e5, 32, 'sha512', resolve)))),
  exit: (status) => process.exit(status),
};

if (isMainThread) {
  // At start-up, the first poller that this thread uses is a nested one.
  execSync('sleep 0.15');
  burn(150);
  let count = 0;
  readline.createInterface({ input: process.stdin }).on('close', process.exit).on('line', async (line) => {
    const [name, number] = line.split(' ');
    const start = now();
    await commands[name](Number(number));
    say(`done ${++count}: ${start} ${now() - start}`);
  });
  http.createServer((_request, response) => response.end('ok')).listen(0, '127.0.0.1', () => {
    setTimeout(() => say(`ready ${process.pid}`), 20);
  });
} else {
  setTimeout(() => burn(workerData), 300);
  setInterval(() => {}, 1e6);
}
