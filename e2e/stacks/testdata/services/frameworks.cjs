// Serves requests through real frameworks, with middleware that only passes them on.
// For each line "FRAMEWORK/PATH MS #N" of its input, it makes one request that stalls for so long.
const { once } = require('node:events');
const http = require('node:http');
const readline = require('node:readline');

/** Returns a function that blocks and has no frame of its own. @param {number} ms */
const blocker = (ms) => Atomics.wait.bind(null, new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** @param {any} app Express or connect @param {() => void} block */
function withMiddleware(app, block) {
  app.use(function checkToken(request, response, next) {
    if (request.url === '/checkToken') block(); // culprit checkToken
    next();
    response.end();
  });
  app.use('/passed', block);
  app.use('/listOrders', function listOrders(request, response) {
    response.json({ toJSON: block }); // culprit listOrders
  });
  return http.createServer(app.use(() => {}));
}

/** @type {Record<string, (block: () => void) => Promise<http.Server>>} */
const servers = {
  express: async (block) => withMiddleware(require('express')(), block),
  connect: async (block) => withMiddleware(require('connect')(), block),
  async koa(block) {
    const Koa = require('koa');
    return http.createServer(new Koa().use((context, next) => next()).use(block).callback());
  },
  async fastify(block) {
    const app = require('fastify')();
    app.addHook('onRequest', (request, reply, done) => done());
    app.addHook('preSerialization', (request, reply, payload, done) => done(null, payload));
    app.get('/passed', () => ({ toJSON: block }));
    app.get('/sendOrders', function sendOrders(request, reply) {
      reply.send({ toJSON: block }); // culprit sendOrders
    });
    await app.ready();
    return app.server;
  },
};

/** @returns {Promise<http.Server>} */
async function nextServer() {
  const app = require('next')({ dir: __dirname });
  await app.prepare();
  return http.createServer(app.getRequestHandler());
}

readline.createInterface({ input: process.stdin }).on('line', async (line) => {
  const [, framework, path, ms] = /^(\w+)(\S+) (\d+)/.exec(line);
  const server = await (framework === 'next' ? nextServer() : servers[framework](blocker(Number(ms))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  // The first request loads modules, which is kept apart from the stall.
  for (const url of framework === 'next' ? [`${path}?ms=0`, `${path}?ms=${ms}`] : [path]) {
    await new Promise((done) => { setTimeout(done, 20); });
    const [response] = await once(http.get({ host: '127.0.0.1', port: server.address().port, path: url, agent: false }), 'response');
    await once(response.resume(), 'end');
  }
  server.close();
  console.log(`done ${line}`);
});
console.log('ready');
