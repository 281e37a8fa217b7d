-- Makes a staged batch exist. args: batch, settings (fields of its record), deadline, idempotency.
-- The payloads are the spec that its rows share, and its description. Replies as `create-job` does.
--@include intake

local batch = records[args.batch]
if batch and batch.status then return { 'accepted', batch.id } end
if not batch or batch.removed or is_too_late() then return { 'too_late' } end
local first = replay(batch.id)
if first then return first end

for field, value in pairs(args.settings) do batch[field] = value end
batch.created_at, batch.idempotency = now, args.idempotency and args.idempotency.key
redis.call('SET', prefix .. batch.id .. ':spec', payload(1))
redis.call('SET', prefix .. batch.id .. ':about', payload(2))
redis.call('ZREM', prefix .. 'uploads', batch.id)
index('ZADD', 'work', batch)
index('ZADD', 'batches', batch)
review(batch)
return { 'accepted', batch.id }
