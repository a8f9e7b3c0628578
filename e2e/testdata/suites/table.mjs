// A module whose top level takes 250 ms.
export let rounds = 0;
for (const end = performance.now() + 250; performance.now() < end; ) rounds++;
