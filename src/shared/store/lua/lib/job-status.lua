-- The one place where a job's status changes, with everything that follows from it.
--@include batch-status

local ENDED = { completed = true, stopped = true, failed = true, cancelled = true }
local IDLE = { waiting = true, paused = true }

local REST_MS = 120000

-- Names a time at which to look whether the job has been parked long enough to leave Redis.
local function rest(job, ms)
  job.resting = true
  redis.call('ZADD', prefix .. 'resting', now + (ms or REST_MS), job.id)
end

local function append(job, ...)
  for _, entry in ipairs({ ... }) do job.log_bytes = (job.log_bytes or 0) + #entry end
  add(job, 'logged', select('#', ...))
  redis.call('RPUSH', prefix .. job.id .. ':log', ...)
  redis.call('PUBLISH', prefix .. job.id, '')
end

-- `fields` is more JSON for the entry, such as ',"output":null'.
local function append_event(job, type, fields)
  local detail = job.detail and cjson.encode(job.detail) or 'null'
  append(job, '{"type":"' .. type .. '","at":' .. now .. ',"detail":' .. detail .. (fields or '') .. '}')
end

-- Admitted rows are those that their batch's budget has undertaken to finish.
local function set_admitted(row, admitted)
  if (row.admitted or false) == admitted then return end
  local batch = records[row.batch]
  row.admitted = admitted or nil
  add(batch, 'admitted', admitted and 1 or -1)
  if admitted then
    redis.call('ZADD', prefix .. batch.id .. ':admitted', row.row, row.id)
  else
    redis.call('ZREM', prefix .. batch.id .. ':admitted', row.id)
  end
  review(batch)
end

local function count_status(job, from, to)
  local counts = job.row and records[job.batch] or load_or_create('tally', 'tally')
  if job.row or (from and not ENDED[from]) then add(counts, from, -1) end
  if job.row or not ENDED[to] then add(counts, to, 1) end
  if not job.row then return end
  if to ~= 'queued' then set_admitted(job, to == 'running') end
  review(counts)
end

local follow_children

local function set_status(job, status, detail)
  local from = job.status
  touch(job).detail = detail
  if job.resting then redis.call('ZREM', prefix .. 'resting', job.id) end
  if job.leaving or IDLE[from] or IDLE[status] then note(job) end
  job.resting, job.leaving = nil, ENDED[status]
  if IDLE[status] and not job.parent then rest(job) end
  if from == status then return end
  job.status = status
  count_status(job, from, status)
  if from == 'running' then add(job, 'ran_ms', max(0, now - job.ran_since)) end
  job.ran_since = status == 'running' and now or nil
  job.idle_since = IDLE[status] and not job.parent and now or nil
  if IDLE[status] then
    append_event(job, 'job.' .. status, status == 'waiting' and ',"pending_tool_calls":' .. (job.pending or '[]') or nil)
    notify(job, 'job.' .. status)
  end
  if job.parent and (IDLE[from] or IDLE[status] or ENDED[status]) then follow_children(records[job.parent]) end
end

-- Records the intent to put a job on the queue. Single jobs go first, then rows under way, then new rows.
local function wake(job, at, detail)
  set_status(job, 'queued', detail)
  local priority = not job.batch and 0 or job.rank and 1 or 2
  redis.call('ZADD', prefix .. 'due', at or 0, priority .. ':' .. job.id .. '-' .. job.wake)
end

-- A job that awaits its caller or its sub-agents shows their state, and wakes when nothing is left to await.
function follow_children(job)
  if not job.awaiting then return end
  local seen = {}
  for id in pairs(job.children or {}) do
    local child = records[id]
    seen[child.status] = child
  end
  if job.pending then
    set_status(job, 'waiting', 'Waiting for the results or approvals of pending_tool_calls.')
  elseif seen.waiting then
    set_status(job, 'waiting', seen.waiting.detail)
  elseif seen.running or seen.queued then
    set_status(job, 'running', 'Its sub-agents are at work.')
  elseif seen.paused then
    set_status(job, 'paused', seen.paused.detail)
  else
    job.awaiting = nil
    if job.row then set_admitted(job, true) end
    wake(job)
  end
end
