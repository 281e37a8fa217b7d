--@allow-oom
-- Adds a caller's results and approvals to a job's log, even while the job is still parking.
-- args: job, log_length (as it was read), counts, pending (the calls still unanswered, as JSON),
-- archived, since. The payloads are entries. Replies 'delivered', or 'changed' if the log has grown since it was read.
--@include step arrivals

local refusal = outdated({ args.job }) or bring_in()
if refusal then return refusal end
local job = records[args.job]
if not job or job.logged ~= args.log_length then return { 'changed' } end
append_payloads(job)
count_work(job, args.counts)
note(job).delivered = true
if job.awaiting then
  job.pending = args.pending
  follow_children(job)
end
return { 'delivered' }
