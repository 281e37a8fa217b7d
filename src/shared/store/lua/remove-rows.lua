--@allow-oom
-- Removes the last rows of a removed batch, and after them the batch. args: batch. Replies 'more' or 'done'.
--@include removal rows

local CHUNK = 300
local batch = records[args.batch]
if batch and batch.removed then
  local removed = 0
  while batch.total > 0 do
    if removed >= CHUNK then return { 'more' } end
    removed = removed + remove_job(records[row_id(batch, batch.total)])
    touch(batch).total = batch.total - 1
  end
  local key = prefix .. batch.id
  redis.call('UNLINK', key .. ':spec', key .. ':about', key .. ':backlog')
  redis.call('ZREM', prefix .. 'feeding', batch.id)
  forget(batch)
end
redis.call('SREM', prefix .. 'removing', args.batch)
return { 'done' }
