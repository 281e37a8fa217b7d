-- Where a job waits without a worker's slot, by the field of its record that says so:
--   in_backlog   until its lane admits it
--   waitlist     for other calls' holds, a rate limit or a breaker; each key has its own, and they take turns
--   short_at     for room to reserve, after it has started; those that have spent the most go first
--   paused_by    until an account's budget is raised, its period turns, or its pause is lifted
--   awaiting     for its caller or its sub-agents
--   awaits_call  for a round of its provider's batch API
--   none         for a time, in the `due` set
-- Paused jobs are listed only in the archive, by their account and the ticket that they drew there.
--@include job-status

local function waitlist_key(account_id, key_id)
  return prefix .. account_id .. ':waitlist:' .. key_id
end

local function promise(account, need, sign)
  local promised = account.promised or { usd = 0, tokens = 0, calls = 0, likely_tokens = 0 }
  for _, field in ipairs({ 'usd', 'tokens', 'likely_tokens' }) do promised[field] = promised[field] + sign * need[field] end
  promised.calls = promised.calls + sign
  touch(account).promised = promised.calls > 0 and promised or nil
end

local function take_off_waitlist(job, account)
  local key_id, lane = key_id_of(job), lane_of(job)
  redis.call('ZREM', waitlist_key(account.id, key_id), job.id)
  local waitlist = touch(account).waitlists[key_id]
  waitlist.length = waitlist.length - 1
  if waitlist.length == 0 then account.waitlists[key_id] = nil end
  if not next(account.waitlists) then account.waitlists = nil end
  add(lane, 'waitlisted', -1)
  if not lane.waitlisted then lane.last_place = nil end
end

local function leave_waitlist(job)
  if not job.waitlist then return end
  if job.called then promise(records[job.waitlist], job.need, -1) else take_off_waitlist(job, records[job.waitlist]) end
  job.waitlist, job.need, job.called = nil, nil, nil
end

-- Ends the current run and takes the job out of wherever it waits. Older queue entries become stale.
local function detach(job)
  leave_waitlist(job)
  if job.in_backlog then redis.call('ZREM', prefix .. lane_of(job).id .. ':backlog', job.id) end
  if job.short_at then add(records[job.short_at], 'short', -redis.call('ZREM', prefix .. job.short_at .. ':short', job.id)) end
  if job.in_tool_limit then add(records[job.tool_limit.id], 'in_flight', -1) end
  local pauser = job.paused_by and records[job.paused_by]
  if pauser and pauser.kind == 'customer' then add(pauser, 'paused_jobs', -1) end
  job.attempt, job.awaiting, job.awaits_call, job.pending, job.in_tool_limit = nil, nil, nil, nil, nil
  job.paused_by, job.ticket, job.paused_until, job.in_backlog, job.short_at = nil, nil, nil, nil, nil
  add(job, 'generation', 1)
end

local function forget_tries(job)
  job.takeovers, job.failures, job.timeouts, job.tool_tries, job.has_failed, job.turned_away = nil, nil, nil, nil, nil, nil
end

-- The pool or the batch whose pause keeps this job from going on.
local function halted_account(batch)
  local pool = records.pool
  return pool and pool.halt and pool or batch and batch.halt and batch
end

-- How often the pool and this batch have been continued.
local function resumes_over(batch)
  return (standing('pool').resumes or 0) + (batch and batch.resumes or 0)
end

-- All of a key's rows stand behind its single jobs.
local ROWS_BEHIND = 1e12

-- Each lane's places rise by one from the place that was last called, so a long lane does not hold up a short one.
local function join_waitlist(job, account, need, detail)
  -- A job that has begun goes on before its lane's new ones, unless its last try failed: another may fare better.
  local goes_first = (job.turns or job.called) and not job.has_failed
  detach(job)
  local key_id, lane = key_id_of(job), lane_of(job)
  touch(account).waitlists = account.waitlists or {}
  local waitlist = account.waitlists[key_id] or { length = 0, place = 0, turn = account.turn or 0 }
  account.waitlists[key_id], waitlist.length = waitlist, waitlist.length + 1
  touch(lane).last_place = max(lane.last_place or 0, waitlist.place) + 1
  add(lane, 'waitlisted', 1)
  job.waitlist, job.need = account.id, need
  local place = (goes_first and waitlist.place or lane.last_place) + (job.batch and ROWS_BEHIND or 0)
  redis.call('ZADD', waitlist_key(account.id, key_id), place, job.id)
  redis.call('ZADD', prefix .. 'waitlists', 'NX', 0, account.id)
  set_status(job, 'queued', detail)
end

-- Leaves the job to try again by itself, at gaps that double up to `longest_ms`.
local function try_later(job, longest_ms, detail)
  detach(job)
  add(job, 'turned_away', 1)
  enqueue(job, now + min(250 * 2 ^ job.turned_away, longest_ms), detail)
end

local function stand_back(job, account)
  detach(job)
  job.short_at = account.id
  add(account, 'short', 1)
  redis.call('ZADD', prefix .. account.id .. ':short', -invested(records[job.root or job.id], TOKENS), job.id)
  redis.call('ZADD', prefix .. 'waitlists', 'NX', 0, account.id)
  set_status(job, 'queued', 'Jobs that are further on finish first, as the budget may not see all of them through.')
end

-- A job and its sub-agents have one share. Once they have it, those that stood back must not wait behind jobs that in
-- turn wait for this share to be given up.
local function call_back(job)
  if job.short_at then
    detach(job)
    enqueue(job)
  end
  for id in pairs(job.children or {}) do call_back(records[id]) end
end

-- `short_of` is the kind of the account, where its budget is the cause.
local function pause(job, account, detail, short_of)
  detach(job)
  job.short_of = short_of
  add(note(account), 'tickets', 1)
  if account.kind == 'customer' then add(account, 'paused_jobs', 1) end
  job.paused_by, job.ticket, job.paused_until = account.id, account.tickets, period_end(account)
  if account.day then redis.call('ZADD', prefix .. 'releases', 'LT', period_end(account) or 'inf', account.id) end
  set_status(job, 'paused', detail)
end

local function halt_for_fault(job, batch, detail)
  if not batch.halt then batch.halt, batch.halt_cause = detail, 'fault' end
  refresh_status(batch)
  pause(job, batch, detail)
end

local function list_in_backlog(root)
  local lane = lane_of(root)
  root.in_backlog = true
  redis.call('ZADD', prefix .. lane.id .. ':backlog', root.row or root.created_at, root.id)
  list_for_admission(lane)
  if root.row then rest(root) end
end

local function join_backlog(root)
  detach(root)
  set_status(root, 'queued')
  set_admitted(root, false)
  list_in_backlog(root)
end

-- Asks for the jobs that this account has paused so far to be let go. Any that pause again draw later tickets.
local function release_paused(account)
  if not account.tickets then return end
  touch(account).released_tickets = account.tickets
  redis.call('ZADD', prefix .. 'releases', 0, account.id)
end
