--@allow-oom
-- Removes an ended job, or flags an ended batch or an unfinished upload for `remove-rows`.
-- args: id, upload (true to remove it only if it was never committed). Replies 'done', or 'open'.
--@include removal

local work = records[args.id]
if work and not work.removed then
  if (args.upload and work.status) or (work.status and not work.finished_at) then return { 'open' } end
  if work.wake then remove_job(work) else flag_removed(work) end
end
redis.call('ZREM', prefix .. 'ended', args.id)
return { 'done' }
