// The code that the JavaScript suites test. BLOCK_MS plants a block of so much CPU time in it.
const blockMicroseconds = 1000 * Number(process.env.BLOCK_MS ?? 0);

/** @param {number[]} prices */
function total(prices) {
  const before = process.cpuUsage();
  for (let used = 0; used < blockMicroseconds; used = process.cpuUsage(before).user) for (let i = 0; i < 1e5; i++); // culprit
  return prices.reduce((sum, price) => sum + price, 0);
}

module.exports = { total };
