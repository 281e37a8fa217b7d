import type { Redis, RedisOptions } from 'ioredis';

/** Opens a connection, which the entry point that supplied this function also closes. */
export type Connect = (options?: RedisOptions) => Redis;
