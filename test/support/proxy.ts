import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';

/** An HTTP proxy on loopback. Whatever host it is asked for, it connects to that port on loopback. */
export async function startProxy() {
  const sockets = new Set();
  const server = createServer().on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  server.on('connect', ({ url, headers }, client) => {
    proxy.asked.push(url);
    proxy.logins.push(headers['proxy-authorization']);
    if (proxy.refuseWith === 'silence') return client.destroy();
    if (proxy.refuseWith) return client.end(`HTTP/1.1 ${proxy.refuseWith} No\r\n\r\n`);
    client.write('HTTP/1.1 200 Connected\r\n\r\n');
    pipeline(client, connect(Number(url.split(':').at(-1)), '127.0.0.1'), client, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = {
    url: `http://127.0.0.1:${server.address().port}`,
    /** Each `host:port` that it was asked for. */
    asked: [],
    logins: [],
    refuseWith: undefined,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return proxy;
}
