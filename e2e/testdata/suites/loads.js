// One stretch that loads modules for as many milliseconds as the argument says, with any planted block in its middle.
const { total } = require('./prices.js');

/** @param {number} ms */
function loadPlugins(ms) {
  for (const end = performance.now() + ms; performance.now() < end; ) {
    require('@babel/core');
    for (const file of Object.keys(require.cache)) delete require.cache[file];
  }
}

setTimeout(() => {
  const ms = Number(process.argv[2] ?? 250);
  loadPlugins(ms / 2);
  total([1, 2]);
  loadPlugins(ms / 2);
}, 50);
