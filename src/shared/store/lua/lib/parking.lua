-- Where a job waits without a worker's slot, other than for a time, its caller or its sub-agents:
--   a line     for other calls' holds or a rate limit, oldest job first
--   a gate     paused, until a scope's budget is raised, its period turns, or its pause is lifted
--   a backlog  a row, until its batch admits it
--@include job-status

local function leave_line(job)
  if not job.line then return end
  local scope = records[job.line]
  redis.call('ZREM', prefix .. job.line .. ':line', job.id)
  if scope then add(scope, 'waiters', -1) end
  job.line, job.need, job.called = nil, nil, nil
end

-- Ends the current run and takes the job out of wherever it waits. Older queue entries become stale.
local function detach(job)
  leave_line(job)
  if job.gate then redis.call('ZREM', prefix .. job.gate .. ':gate', job.id) end
  if job.seated then add(records[job.seats.id], 'in_flight', -1) end
  job.attempt, job.gate, job.awaiting, job.pending, job.seated = nil, nil, nil, nil, nil
  add(job, 'wake', 1)
end

local function forget_tries(job)
  job.takeovers, job.failures, job.timeouts, job.tool_tries = nil, nil, nil, nil
end

-- The pool or the batch whose pause keeps this job from going on.
local function halted_scope(batch)
  local pool = records.pool
  return pool and pool.halt and pool or batch and batch.halt and batch
end

local function join_line(job, scope, need, detail)
  detach(job)
  job.line, job.need = scope.id, need
  add(scope, 'waiters', 1)
  redis.call('ZADD', prefix .. scope.id .. ':line', job.rank, job.id)
  redis.call('ZADD', prefix .. 'lines', 'NX', 0, scope.id)
  set_status(job, 'queued', detail)
end

local function pause_at_gate(job, scope, detail)
  detach(job)
  job.gate = scope.id
  add(scope, 'tickets', 1)
  redis.call('ZADD', prefix .. scope.id .. ':gate', scope.tickets, job.id)
  if scope.period_end then redis.call('ZADD', prefix .. 'gates', 'LT', scope.period_end, scope.id) end
  set_status(job, 'paused', detail)
end

local function halt_for_fault(job, batch, detail)
  if not batch.halt then batch.halt, batch.halt_cause = detail, 'fault' end
  review(batch)
  pause_at_gate(job, batch, detail)
end

local function join_backlog(row, detail)
  detach(row)
  set_status(row, 'queued', detail)
  set_admitted(row, false)
  redis.call('ZADD', prefix .. row.batch .. ':backlog', row.row, row.id)
  redis.call('ZADD', prefix .. 'feeding', 'NX', 0, row.batch)
end

-- Lets some of the jobs through that were at the gate when it opened. Any that pause again have later tickets.
local function pass_gate(scope)
  local CHUNK, gate = 200, prefix .. scope.id .. ':gate'
  touch(scope).passing = scope.passing or scope.tickets
  local ids = redis.call('ZRANGE', gate, 0, scope.passing, 'BYSCORE', 'LIMIT', 0, CHUNK)
  for _, id in ipairs(ids) do
    local job = records[id]
    if job.batch then end_streak(records[job.batch], 'budget') end
    if job.row then
      join_backlog(job)
    else
      detach(job)
      wake(job)
    end
  end
  if #ids == CHUNK then return end
  scope.passing = nil
  if scope.period_end and redis.call('EXISTS', gate) == 1 then
    redis.call('ZADD', prefix .. 'gates', scope.period_end, scope.id)
  else
    redis.call('ZREM', prefix .. 'gates', scope.id)
  end
end

local function open_gate(scope)
  if not scope.tickets then return end
  touch(scope).passing = nil
  redis.call('ZADD', prefix .. 'gates', 0, scope.id)
end
