import { Redis } from 'ioredis';
import { StartupError } from '../../shared/config/startup-error.js';
import type { Log } from '../../shared/log.js';

export const OLDEST_REDIS = 7;
const PATIENCE_MS = 5000;

/** Refuses a Redis that could lose the ledger. What it refuses comes from INFO, since managed servers block CONFIG. */
export async function checkRedis(address: string, log: Log): Promise<void> {
  const { info, fsync } = await readSettings(address);
  const field = (name: string): string | undefined => info.match(new RegExp(`^${name}:(.*)$`, 'm'))?.[1];

  // Valkey reports the Redis version that it is compatible with.
  const version = field('redis_version') ?? '';
  if (Number.parseInt(version, 10) < OLDEST_REDIS) {
    throw new StartupError(
      `Redis ${version} is too old; set REDIS_URL to Redis ${OLDEST_REDIS} or later, or to Valkey.`,
    );
  }
  if (field('cluster_enabled') === '1') {
    throw new StartupError(
      'Redis runs as a cluster, which Stipend cannot use; set REDIS_URL to a single primary, with or without replicas.',
    );
  }
  const policy = field('maxmemory_policy');
  if (policy && policy !== 'noeviction') {
    throw new StartupError(
      `Redis may evict keys, which would lose jobs and their spend; change its maxmemory-policy from ${policy} to noeviction.`,
    );
  }
  if (field('aof_enabled') !== '1') {
    log.warn(
      'Redis has no AOF, so a restart of it would lose the jobs under way and their last spend; set its appendonly to yes.',
    );
  } else if (fsync && fsync !== 'always') {
    log.warn(
      `Redis has appendfsync ${fsync}, so a power cut could lose its last jobs and spend; set its appendfsync to always.`,
    );
  }
}

async function readSettings(address: string): Promise<{ info: string; fsync?: string }> {
  const client = new Redis(address, {
    lazyConnect: true,
    retryStrategy: null,
    connectTimeout: PATIENCE_MS,
    commandTimeout: PATIENCE_MS,
  });
  // The cause comes as an event; `connect` itself says only that the connection closed.
  const failed = new Promise<never>((_, reject) => client.on('error', reject));
  try {
    const info = await Promise.race([failed, client.connect().then(() => client.info())]);
    // INFO does not tell this one, so it stays unknown where CONFIG is blocked.
    const [, fsync] = (await client.config('GET', 'appendfsync').catch(() => [])) as string[];
    return { info, fsync };
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const where = client.options.path ?? `${client.options.host}:${client.options.port}`;
    throw new StartupError(
      /^(WRONGPASS|NOAUTH)/.test(message)
        ? `Redis at ${where} wants another user or password; correct them in REDIS_URL.`
        : `Cannot use Redis at ${where} (${code ?? message}); start it, or correct REDIS_URL.`,
    );
  } finally {
    client.disconnect();
  }
}
