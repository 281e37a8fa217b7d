-- Accepts a single job. args: job, deadline, idempotency { key, fingerprint }. The payload is its spec.
-- Replies 'accepted' with the id, which is the first job's for a repeated key; 'mismatch'; or 'too_late'.
--@include intake

if records[args.job.id] then return { 'accepted', args.job.id } end
if is_too_late() then return { 'too_late' } end
local first = replay(args.job.id)
if first then return first end

local job = create_job(args.job, payload(1))
job.idempotency = args.idempotency and args.idempotency.key
index('ZADD', 'work', job)
wake(job)
return { 'accepted', job.id }
