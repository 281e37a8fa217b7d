import type { Redis, RedisOptions } from 'ioredis';
import { PREFIX } from './keys.js';

/** Outside this folder, a connection is only handed on: to a class of this folder, or to BullMQ. */
export type Connection = Redis;

/** Opens a connection, which the entry point that supplied this function also closes. */
export type Connect = (options?: RedisOptions) => Redis;

/** Under this, the keys are BullMQ's own. Our scripts never write them. */
export const QUEUE_PREFIX = `${PREFIX}bull`;
