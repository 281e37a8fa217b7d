-- Starts a run of a job, taking it over if the last run did not end.
-- args: job, generation (the queue entry's number), attempt (rises with each delivery of that entry), token
-- Replies 'stale' (also when it pauses the job), or 'claimed' with its spec and the facts that `Claimed` in runs.ts names.
--@include ending

local job = records[args.job]
if not job then return { 'stale' } end
local batch = job.batch and records[job.batch]
if batch and batch.cancel_detail and job.generation == args.generation then cancel(job, batch.cancel_detail) end
-- A cancelled job's calls are left to end. That its entry comes again shows that their worker has died.
local cancelled_attempt = job.cancelled_runs and job.cancelled_runs[tostring(args.generation)]
if cancelled_attempt and args.attempt > cancelled_attempt then
  touch(job).cancelled_runs[tostring(args.generation)] = nil
  charge_open_holds(job)
end
if job.generation ~= args.generation then return { 'stale' } end

if job.token ~= args.token then
  -- A worker that froze before its claim must not take the job back from its successor.
  if job.attempt and args.attempt <= job.attempt then return { 'stale' } end
  if job.attempt then
    for _, hold in pairs(job.holds or {}) do
      if hold.is_alone and not hold.charged then add(job, 'deaths_alone', 1) end
    end
    charge_open_holds(job)
    interrupt_spans(job)
    add(job, 'takeovers', 1)
    if job.in_tools then add(job, 'tool_deaths', 1) end
    job.in_tools = nil
    -- The time between the crash and now was not spent running.
    add(job, 'ran_ms', max(0, job.stepped_at - job.ran_since))
    job.ran_since = now
  end
  job.token, job.attempt, job.seq, job.stepped_at, job.delivered = args.token, args.attempt, 0, now, nil
  job.started_at = job.started_at or now
  set_status(job, 'running')
  if not job.begun then
    job.begun = true
    append_event(job, 'job.started')
  end
  -- A run may go straight to its tools, which need no hold and so would not meet the pause.
  local halted = halted_account(batch)
  if halted then
    pause(job, halted, halted.halt)
    return { 'stale' }
  end
end

local kills_workers = (job.deaths_alone or 0) >= 2 or (job.takeovers or 0) >= 20
local was_resumed = job.resumes_when_deferred and job.resumes_when_deferred ~= resumes_over(batch)
local spec = redis.call('GET', prefix .. job.id .. ':spec')
return { 'claimed', spec, job.logged or 0, job.batch or '', job.depth or 0, job.ran_ms or 0, kills_workers and 1 or 0,
  job.tool_tries or 0, job.customer or '', job.root or '', was_resumed and 1 or 0 }
