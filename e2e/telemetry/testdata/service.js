// A service that does what each line of its input says, and exits when told or when the input ends.
"use strict";
const fs = require("node:fs");
const readline = require("node:readline");

/** @param {number} ms */
function loadSettings(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

setInterval(() => fs.stat(__filename, () => {}), 20);

readline
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [command, ms] = line.split(" ");
    if (command === "exit") process.exit(0);
    setTimeout(() => {
      loadSettings(Number(ms));
      setTimeout(() => console.log("done", ms), 20);
    }, 20);
  })
  .on("close", () => process.exit(0));

setTimeout(() => console.log("ready", process.pid), 300);
