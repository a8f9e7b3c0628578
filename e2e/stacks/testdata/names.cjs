// Reads a JSON list of { filename, code } from the file that is its argument. For each it runs the
// code as a script of that name, and calls the function that the code gives in a callback of its
// own. One with a url instead is imported, and its default export called.
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const vm = require('node:vm');

async function main() {
  for (const { filename, code, url } of JSON.parse(fs.readFileSync(process.argv[2], 'utf8'))) {
    const hold = url ? (await import(url)).default : vm.runInThisContext(code, { filename });
    await sleep(5);
    setImmediate(hold);
    await sleep(5);
    await new Promise((done) => { process.stdin.once('data', done); });
  }
  process.stdin.destroy();
}

main();
