// Imports, on first use, an ES module that is slow to evaluate.
setTimeout(() => import('./table.mjs'), 50);
