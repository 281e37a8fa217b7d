--@allow-oom
-- What a process says every second. That it gets through also shows that Redis can be written.
-- args: worker (its id, if it is one), crowded (Redis is filling up, so jobs at work should archive their logs too),
-- jobs (those that should do so now, without waiting for their next step).

local SILENCE_MS = 10000
if args.worker then
  redis.call('ZADD', prefix .. 'workers', now, args.worker)
  redis.call('ZREMRANGEBYSCORE', prefix .. 'workers', 0, now - SILENCE_MS)
end
local pool = records.pool
if pool and pool.crowded ~= args.crowded then touch(pool).crowded = args.crowded end
for _, id in ipairs(args.jobs or {}) do
  if records[id] then note(records[id]) end
end
return { 'done' }
