/** @param {number} ms */
function priceOrders(ms) {
  return Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms); // culprit priceOrders
}

/** @param {Request} request */
export async function GET(request) {
  const ms = Number(new URL(request.url).searchParams.get('ms'));
  // A minifier would inline a function that is called once.
  return Response.json([priceOrders(ms), priceOrders(0)]);
}
