--@allow-oom
-- Ends the next rows of a cancelled batch. args: batch. Replies 'more' or 'done'.
--@include ending rows

local CHUNK = 200
local batch = records[args.batch]
if batch and batch.cancel_detail and not batch.removed then
  local from = batch.cancelled_rows or 0
  touch(batch).cancelled_rows = min(from + CHUNK, batch.total)
  for number = from + 1, batch.cancelled_rows do cancel(records[row_id(batch, number)], batch.cancel_detail) end
  if open_rows(batch) > 0 then return { 'more' } end
end
redis.call('SREM', prefix .. 'cancelling', args.batch)
return { 'done' }
