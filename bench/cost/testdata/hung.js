function retryForever() {
  for (;;) JSON.stringify({ at: Date.now() });
}

setTimeout(() => {
  console.log('hung');
  retryForever();
}, 50);
