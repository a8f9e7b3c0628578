// Reads its settings synchronously for each line of input. The file is a named pipe, so the
// loop stays blocked until the test writes to it.
const fs = require('node:fs');

function loadSettings() {
  return fs.readFileSync(process.argv[2], 'utf8'); // line 6
}

function refreshPrices() {
  console.log(`loaded ${loadSettings()}`);
}

process.stdin.on('data', () => setTimeout(refreshPrices, 1));
setInterval(() => {}, 20);
console.log('ready');
