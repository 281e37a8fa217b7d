-- The frame of every script that a run sends. Whatever the run has done since its last script rides along:
-- args.settlements, args.counts, args.tool_outcomes, and args.entries log entries as the first payloads.
--
-- The run's token is the fence. Its scripts are numbered, and a second delivery gets the first one's reply.
--@include ending

local function count_work(job, counts)
  for field, amount in pairs(counts) do
    add(job, field, amount)
    if job.row then add(load(job.batch), field, amount) end
  end
  if counts.turns then add(model_record(job.label), 'turns', counts.turns) end
end

local function watch_tools(job, batch, outcomes)
  for _, outcome in ipairs(outcomes) do
    local source = 'tool:' .. outcome.tool
    if not outcome.cause then
      end_streak(batch, source)
    elseif outcome.will_retry or batch.last_tool_failure ~= job.id then
      -- One job that makes the same mistake over and over says nothing about the tool.
      batch.last_tool_failure = job.id
      extend_streak(batch, source, outcome.cause, 1, outcome.detail)
    end
  end
end

local SAVED = { 'saved' }

-- `act` returns the reply, or nothing for 'saved'.
local function step(act)
  local job = load(args.job)
  if not job then return { 'fenced' } end
  for i = 1, args.settlements and #args.settlements or 0 do settle(job, args.settlements[i]) end
  if job.token ~= args.token then return { 'fenced' } end
  if args.seq == job.seq then return job.reply or SAVED end
  if args.seq < job.seq or not job.attempt then return { 'fenced' } end

  local batch = job.batch and load(job.batch)
  if batch and batch.cancel_detail then
    cancel(job, batch.cancel_detail)
    return { 'fenced' }
  end
  -- `unpack` has a limit, and a reply may ask for any number of tools.
  for from = 1, args.entries, 1000 do append(job, unpack(payloads, from, math.min(from + 999, args.entries))) end
  if args.progressed and (job.takeovers or job.failures or job.timeouts or job.tool_tries) then forget_tries(job) end
  if args.counts then count_work(job, args.counts) end
  if batch and args.tool_outcomes then watch_tools(job, batch, args.tool_outcomes) end

  touch(job).seq, job.stepped_at = args.seq, now
  job.reply = act(job, batch, payloads[args.entries + 1])
  return job.reply or SAVED
end
