const { total } = require('./prices.js');

test('adds prices', () => expect(total([1, 2])).toBe(3));
test('waits', () => new Promise((resolve) => setTimeout(resolve, 20)));
test('loads on first use', () => expect(require('@babel/core').transformSync).toBeDefined());
