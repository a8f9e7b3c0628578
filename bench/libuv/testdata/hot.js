// Runs a loop or a pool too hot to be timed throughout. On a line of input it starts; after so
// many seconds it prints what it has measured itself, and exits.
'use strict';
const fs = require('node:fs');

const [mode, seconds] = process.argv.slice(2);
const truth = { timers: 0, check: 0, jobs: 0 };

/** @param {number} ms @returns {number} how long it really took */
function spend(ms) {
  const start = performance.now();
  while (performance.now() - start < ms);
  return performance.now() - start;
}

function turn() {
  truth.check += spend(0.1);
  setImmediate(turn);
}

function stat() {
  fs.stat('.', () => {
    truth.jobs++;
    if (mode === 'work') spend(0.05);
    stat();
  });
}

process.stdin.once('data', () => {
  if (mode === 'phases') {
    turn();
    setInterval(() => (truth.timers += spend(1)), 4);
  } else {
    for (let i = 0; i < 16; i++) stat();
  }
  setTimeout(() => {
    console.log('truth', JSON.stringify(truth));
    process.exit();
  }, 1000 * Number(seconds));
});
console.log('ready');
