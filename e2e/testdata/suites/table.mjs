// A module whose top level takes 250 ms, after an import of its own.
import { performance } from 'node:perf_hooks';

export let rounds = 0;
for (const end = performance.now() + 250; performance.now() < end; ) rounds++;
