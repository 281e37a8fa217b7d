--@allow-oom
-- Adds a caller's results and approvals to a job's log, even while the job is still parking.
-- args: job, log_length (as it was read), counts, pending (the calls still unanswered, as JSON). The payloads are entries.
-- Replies 'delivered', or 'changed' if the log has grown since it was read.
--@include step

local job = records[args.job]
if not job or redis.call('LLEN', prefix .. job.id .. ':log') ~= args.log_length then return { 'changed' } end
append_payloads(job)
count_work(job, args.counts)
touch(job).delivered = true
if job.awaiting then
  job.pending = args.pending
  follow_children(job)
end
return { 'delivered' }
