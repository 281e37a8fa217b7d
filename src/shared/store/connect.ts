import type { Redis, RedisOptions } from 'ioredis';
import { PREFIX } from './keys.js';

/** Opens a connection, which the entry point that supplied this function also closes. */
export type Connect = (options?: RedisOptions) => Redis;

/** Under this, the keys are BullMQ's own. Our scripts never write them. */
export const QUEUE_PREFIX = `${PREFIX}bull`;
