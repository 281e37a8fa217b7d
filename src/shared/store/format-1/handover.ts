import type { Redis } from 'ioredis';
import { FORMAT_VERSION } from '../feed.js';
import { keys, PREFIX } from '../keys.js';

/** Where format 1 listed all its work, and where that list is while it is being moved. */
const OLD_INDEX = `${PREFIX}work`;
export const MOVED_INDEX = `${PREFIX}work-to-move`;
const KEYS = [keys.record('upgrade'), keys.record('feed'), keys.format, OLD_INDEX, MOVED_INDEX];

// Until the old data is being cleared away, a move can begin again with another database.
// An old API that still runs cannot be seen. With text in place of its list, it fails to accept work that would be lost.
const BEGIN = `#!lua flags=allow-oom
if redis.call('EXISTS', KEYS[2]) == 1 then return 'done' end
local packed = redis.call('GET', KEYS[1])
local upgrade = packed and cmsgpack.unpack(packed) or {}
if upgrade.archive == ARGV[1] then return 'moving' end
if upgrade.clearing then return 'moved_elsewhere' end
if ARGV[2] ~= 'unused' then return 'archive_in_use' end
if redis.call('TYPE', KEYS[4]).ok == 'zset' then redis.call('RENAME', KEYS[4], KEYS[5]) end
redis.call('SET', KEYS[4], 'moved', 'EX', 30 * 86400)
redis.call('MSET', KEYS[1], cmsgpack.pack({ kind = 'upgrade', archive = ARGV[1] }), KEYS[3], ARGV[3])
return 'moving'`;

// Fenced, so that a process that wakes late cannot delete the keys of format 2.
const CLEAR = `#!lua flags=allow-oom
local packed = redis.call('GET', KEYS[1])
if redis.call('EXISTS', KEYS[2]) == 1 or not packed or cmsgpack.unpack(packed).archive ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], cmsgpack.pack({ kind = 'upgrade', archive = ARGV[1], clearing = true }))
for i = 2, #ARGV do redis.call('UNLINK', ARGV[i]) end
return 1`;

/** The models' totals are read when Redis is seeded. */
function isKept(key: string): boolean {
  return ([...KEYS, keys.models].includes(key) && key !== MOVED_INDEX) || key.startsWith(keys.record('model:'));
}

/** Takes a Redis from format 1 to an empty one of today's format. Every step works on a Redis that is full. */
export class Handover {
  constructor(private readonly redis: Redis) {}

  /** Ties this Redis to the archive that its data goes to. From then on the old version refuses to start on it. */
  begin(archive: string, isUnused: boolean): Promise<'moving' | 'done' | 'archive_in_use' | 'moved_elsewhere'> {
    const use = isUnused ? 'unused' : 'used';
    return this.redis.eval(BEGIN, KEYS.length, ...KEYS, archive, use, FORMAT_VERSION) as Promise<'moving'>;
  }

  /** False if another process has taken the move from here. */
  async clear(archive: string): Promise<boolean> {
    for await (const found of this.redis.scanStream({ match: `${PREFIX}*`, count: 1000 })) {
      const old = (found as string[]).filter((key) => !isKept(key));
      if (!(await this.redis.eval(CLEAR, KEYS.length, ...KEYS, archive, ...old))) return false;
    }
    return true;
  }

  async end(): Promise<void> {
    // Or Redis would load all of the old data at each start. A managed server blocks this, and sees to it itself.
    if ((await this.redis.info('persistence')).includes('aof_enabled:1'))
      await this.redis.bgrewriteaof().catch(() => {});
    await this.redis.unlink(keys.record('upgrade'));
  }
}
