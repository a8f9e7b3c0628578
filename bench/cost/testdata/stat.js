// Keeps sixteen stats in flight, and answers its input with how many have been done.
'use strict';
const fs = require('node:fs');

let done = 0;
function next() {
  done++;
  fs.stat('.', next);
}
for (let i = 0; i < 16; i++) fs.stat('.', next);
process.stdin.on('data', () => console.log('done', done));
