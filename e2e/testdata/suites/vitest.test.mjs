import { expect, test } from 'vitest';
import { total } from './prices.js';
import './table.mjs';

test('adds prices', () => expect(total([1, 2])).toBe(3));
test('waits', () => new Promise((resolve) => setTimeout(resolve, 20)));
test('loads on first use', async () => expect((await import('@babel/core')).transformSync).toBeDefined());
