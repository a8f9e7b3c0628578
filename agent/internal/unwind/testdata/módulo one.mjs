import fs from 'node:fs';

function settle() {
  fs.writeSync(1, `thread ${process.pid}\n`);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); // at settle
}

setTimeout(settle, 1);
