// A service that does what each line of its input says, and exits when told or when the input ends.
"use strict";
const fs = require("node:fs");
const readline = require("node:readline");

/** @param {number} ms */
function loadSettings(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

let spinning = false;

function spin() {
  if (spinning) setImmediate(spin);
}

/** @type {Record<string, (argument: string) => void>} */
const commands = {
  stall(ms) {
    setTimeout(() => {
      loadSettings(Number(ms));
      setTimeout(() => console.log("done", ms), 20);
    }, 20);
  },
  spin() {
    spinning = true;
    spin();
  },
  rest() {
    spinning = false;
  },
  // Each of the pool's threads waits for a writer of the named pipe.
  starve(pipe) {
    for (let i = 0; i < 4; i++) fs.open(pipe, "r", () => {});
  },
  feed(pipe) {
    fs.openSync(pipe, "r+");
  },
  exit: () => process.exit(0),
};

setInterval(() => fs.stat(__filename, () => {}), 20);

readline
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [command, ...words] = line.split(" ");
    commands[command](words.join(" "));
  })
  .on("close", () => process.exit(0));

setTimeout(() => console.log("ready", process.pid), 300);
