// The loopback HTTPS server for the API server's token and admission webhooks.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';

export async function startWebhookServer({ cert, key }) {
  const handlers = new Map();
  const server = createServer({ cert, key, keepAliveTimeout: 0 }, async (request, response) => {
    try {
      const result = await handlers.get(request.url.split('?')[0])(await json(request));
      response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(result));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    /** Returns the URL at which `handler` turns one JSON document into another. */
    serve(handler) {
      const path = `/${randomUUID()}`;
      handlers.set(path, handler);
      return `https://127.0.0.1:${server.address().port}${path}`;
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
