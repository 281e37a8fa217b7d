import { Redis } from 'ioredis';
import type { Log } from '../../shared/log.js';
import type { Connect } from '../../shared/store/connect.js';

const LONGEST_RETRY_MS = 500;

/** After a switchover the old primary keeps its connections. A new one reaches its successor, where 2 sends the command again. */
function reconnectOnError({ message }: Error): 2 | false {
  return /^(READONLY|UNBLOCKED)/.test(message) && 2;
}

/** Makes clients for a Redis URL or a socket's path. They reconnect for ever, and log each outage once between them. */
export function redisConnections(address: string, log: Log): { connect: Connect; disconnectAll(): void } {
  const open = new Set<Redis>();
  let isDown = false;

  const connect: Connect = (options) => {
    const client = new Redis(address, {
      retryStrategy: (tries) => Math.min(tries * 50, LONGEST_RETRY_MS),
      reconnectOnError,
      ...options,
    });
    client.on('error', (error: NodeJS.ErrnoException) => {
      if (!isDown) log.error(`Lost Redis (${error.code ?? error.message}); trying again until it is back.`);
      isDown = true;
    });
    client.on('ready', () => {
      if (isDown) log.warn('Redis is back.');
      isDown = false;
      open.add(client);
    });
    client.on('end', () => open.delete(client));
    open.add(client);
    return client;
  };

  return {
    connect,
    disconnectAll: () => {
      for (const client of open) client.disconnect();
    },
  };
}
