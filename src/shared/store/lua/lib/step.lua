-- The frame of every script that a run sends. Whatever the run has done since its last script rides along:
-- args.settlements, args.counts (sent when the job has made progress), args.reports, args.answered_by and
-- args.reused_from (of its last reply), and log entries as payloads.
--
-- The run's token is the fence. Its scripts are numbered, and a second delivery gets the first one's reply.
--@include ending

local function append_payloads(job)
  -- `unpack` has a limit, and a reply may ask for any number of tools.
  for from = 1, #payloads, 1000 do append(job, unpack(payloads, from, min(from + 999, #payloads))) end
  if #payloads > 0 and standing('pool').crowded then note(job) end
end

local function count_work(job, counts)
  for field, amount in pairs(counts) do
    add(job, field, amount)
    if job.row then add(records[job.batch], field, amount) end
  end
  if counts.turns then add(models[job.label], 'turns', counts.turns) end
end

-- Each is { breaker, failure }, or for a success { breaker, sent_at, is_probe }.
local function tell_breakers(job, reports)
  for i = 1, #reports do
    local report = reports[i]
    if report.failure then
      record_failure(load_or_create(report.breaker, 'throttle'), job, report.failure)
    else
      record_success(report.breaker, job, report.is_probe, report.sent_at or now)
    end
  end
end

local SAVED, FENCED = { 'saved' }, { 'fenced' }

-- A hold is its own reply, which need not be stored beside it.
local function reply_of(job)
  local hold = job.holds and job.holds[args.hold]
  return hold and { 'held', hold.cap or 0, hold.usd, hold.tokens, hold.is_probe and 1 or 0 } or job.reply or SAVED
end

-- `act` returns the reply, or nothing for 'saved' or 'held'.
local function step(act)
  local job, settlements, counts = records[args.job], args.settlements, args.counts
  if not job then return FENCED end
  for i = 1, settlements and #settlements or 0 do settle(job, settlements[i]) end
  if job.token ~= args.token then return FENCED end
  if args.seq == job.seq then return reply_of(job) end
  if args.seq < job.seq or not job.attempt then return FENCED end

  local batch = job.batch and records[job.batch]
  if batch and batch.cancel_detail then
    cancel(job, batch.cancel_detail)
    return FENCED
  end
  append_payloads(job)
  if counts then
    if job.takeovers or job.failures or job.timeouts or job.tool_tries or job.has_failed or job.turned_away then forget_tries(job) end
    count_work(job, counts)
    if args.answered_by then job.answered_by, job.reused_from = args.answered_by, args.reused_from end
  end
  if args.reports then tell_breakers(job, args.reports) end

  touch(job).seq, job.stepped_at = args.seq, now
  job.reply = act and act(job, batch)
  return reply_of(job)
end
