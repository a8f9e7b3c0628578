// An ES module's start-up takes long in what it imports and after an await. Then a callback stalls.
import './callbacks.cjs';

await null;
for (const end = performance.now() + 200; performance.now() < end; );

queueMicrotask(function first() {
  const start = performance.now();
  while (performance.now() < start + 400);
  console.log('done 1:', performance.timeOrigin + start, performance.now() - start);
});
setTimeout(() => {}, 20);
