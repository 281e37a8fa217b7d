-- Accepts a single job. args: job, deadline, archived (its customer), since. The payload is its spec.
-- Replies 'accepted' with the id, which is the first job's for a repeated Idempotency-Key; 'mismatch'; or a refusal.
--@include arrivals

local refusal = prepare_for(args.job)
if refusal then return refusal end
join_backlog(enter_new(args.job, 'job', payloads[1]))
return { 'accepted', args.job.id }
