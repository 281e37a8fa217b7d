-- Where a job waits without a worker's slot, other than for a time, its caller or its sub-agents:
--   a line     for other calls' holds or a rate limit, oldest job first
--   paused     until an account's budget is raised, its period turns, or its pause is lifted
--   a backlog  a row, until its batch admits it
-- Paused jobs are listed only in the archive, by their account and the ticket that they drew there.
--@include job-status accounts

local function leave_line(job)
  if not job.line then return end
  local account = records[job.line]
  redis.call('ZREM', prefix .. job.line .. ':line', job.id)
  if account then add(account, 'waiters', -1) end
  job.line, job.need, job.called = nil, nil, nil
end

-- Ends the current run and takes the job out of wherever it waits. Older queue entries become stale.
local function detach(job)
  leave_line(job)
  if job.in_backlog then redis.call('ZREM', prefix .. job.batch .. ':backlog', job.id) end
  if job.seated then add(records[job.seats.id], 'in_flight', -1) end
  job.attempt, job.awaiting, job.pending, job.seated = nil, nil, nil, nil
  job.paused_by, job.ticket, job.in_backlog = nil, nil, nil
  add(job, 'wake', 1)
end

local function forget_tries(job)
  job.takeovers, job.failures, job.timeouts, job.tool_tries = nil, nil, nil, nil
end

-- The pool or the batch whose pause keeps this job from going on.
local function halted_account(batch)
  local pool = records.pool
  return pool and pool.halt and pool or batch and batch.halt and batch
end

local function join_line(job, account, need, detail)
  detach(job)
  job.line, job.need = account.id, need
  add(account, 'waiters', 1)
  redis.call('ZADD', prefix .. account.id .. ':line', job.rank, job.id)
  redis.call('ZADD', prefix .. 'lines', 'NX', 0, account.id)
  set_status(job, 'queued', detail)
end

local function pause(job, account, detail)
  detach(job)
  add(note(account), 'tickets', 1)
  job.paused_by, job.ticket = account.id, account.tickets
  if account.per then redis.call('ZADD', prefix .. 'releases', 'LT', period_end(account), account.id) end
  set_status(job, 'paused', detail)
end

local function halt_for_fault(job, batch, detail)
  if not batch.halt then batch.halt, batch.halt_cause = detail, 'fault' end
  review(batch)
  pause(job, batch, detail)
end

local function list_in_backlog(row)
  row.in_backlog = true
  redis.call('ZADD', prefix .. row.batch .. ':backlog', row.row, row.id)
  redis.call('ZADD', prefix .. 'feeding', 'NX', 0, row.batch)
  rest(row)
end

local function join_backlog(row, detail)
  detach(row)
  set_status(row, 'queued', detail)
  set_admitted(row, false)
  list_in_backlog(row)
end

-- Asks for the jobs that this account has paused so far to be let go. Any that pause again draw later tickets.
local function release_paused(account)
  if not account.tickets then return end
  touch(account).released_tickets = account.tickets
  redis.call('ZADD', prefix .. 'releases', 0, account.id)
end
