import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { pack } from 'msgpackr';

export type RedisProxy = Awaited<ReturnType<typeof startRedisProxy>>;

/** Stands between Stipend and its Redis on loopback, and fails as a network would. */
export async function startRedisProxy(redisPort: number) {
  const clients = new Set<Socket>();
  let trap: { request: string; spring(client: Socket): void } | undefined;

  const server = createServer({ noDelay: true }, (client) => {
    const redis = connect({ port: redisPort, host: '127.0.0.1', noDelay: true });
    let swallow: (() => void) | undefined;
    clients.add(client);
    client.on('data', (bytes) => {
      if (trap && bytes.includes(pack(trap.request))) {
        const { spring } = trap;
        swallow = () => spring(client);
        trap = undefined;
      }
      redis.write(bytes);
    });
    redis.on('data', (bytes) => (swallow ? swallow() : client.write(bytes)));
    client.on('error', () => {}).on('close', () => clients.delete(client) && redis.end());
    redis.on('error', () => {}).on('close', () => client.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  function cutAll() {
    for (const client of clients) client.resetAndDestroy();
  }
  return {
    url: `redis://127.0.0.1:${(server.address() as AddressInfo).port}`,
    cutAll,
    /** Lets the next request with this field name or value reach Redis, and no reply come back on its connection, which it returns. */
    loseReplyTo: (request: string) =>
      new Promise<Socket>((spring) => {
        trap = { request, spring };
      }),
    close() {
      server.close();
      cutAll();
    },
  };
}
