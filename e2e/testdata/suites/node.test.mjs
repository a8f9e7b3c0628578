import assert from 'node:assert';
import { test } from 'node:test';
import { total } from './prices.js';

test('adds prices', () => assert.equal(total([1, 2]), 3));
test('waits', () => new Promise((resolve) => setTimeout(resolve, 20)));
test('loads on first use', async () => assert.ok((await import('@babel/core')).transformSync));
