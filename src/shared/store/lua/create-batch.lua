-- Makes a batch exist whose rows are in the archive. args: batch, deadline, archived (its customer), since.
-- The payloads are the spec that its rows share, and its description. Replies as `create-job` does.
--@include arrivals

local refusal = prepare_for(args.batch)
if refusal then return refusal end
local batch = enter_new(args.batch, 'batch', payloads[1])
batch.queued, batch.unstarted = batch.total, batch.total
redis.call('SET', prefix .. batch.id .. ':about', payloads[2])
refresh_status(batch)
return { 'accepted', batch.id }
