-- The one place where a job's status changes, with everything that follows from it.
--@include batch-status reservations

local ENDED = { completed = true, stopped = true, failed = true, cancelled = true }
local IDLE = { waiting = true, paused = true }

local REST_MS = 120000

-- Names a time at which to look whether the job has been parked long enough to leave Redis.
local function rest(job, ms)
  job.resting = true
  redis.call('ZADD', prefix .. 'resting', now + (ms or REST_MS), job.id)
end

local function append(job, ...)
  local entries, key = { ... }, prefix .. job.id
  for i = 1, #entries do job.log_bytes = (job.log_bytes or 0) + #entries[i] end
  add(job, 'logged', #entries)
  redis.call('RPUSH', key .. ':log', ...)
  redis.call('PUBLISH', key, '')
end

-- `fields` is more JSON for the entry, such as ',"output":null'.
local function append_event(job, type, fields)
  local detail = job.detail and cjson.encode(job.detail) or 'null'
  append(job, '{"type":"' .. type .. '","at":' .. now .. ',"detail":' .. detail .. (fields or '') .. '}')
end

-- Admitted jobs are under way: in a slot, or waiting for one or for a call. Each account counts those under it.
local function set_admitted(root, admitted)
  if (root.admitted or false) == admitted then return end
  root.admitted = admitted or nil
  local payers = payers_of[root]
  for i = 2, #payers do add(payers[i], 'admitted', admitted and 1 or -1) end
  if root.row then refresh_status(payers[2]) end
end

local function stop_counting_as_unclaimed(job)
  add(records[key_id_of(job)], 'unclaimed', -1)
  if job.is_first and records.pool.make_way then add(records.pool, 'make_way', -1) end
  job.unclaimed, job.is_first = nil, nil
end

local function count_status(job, from, to)
  local counts = job.row and records[job.batch] or load_or_create('tally', 'tally')
  if job.row or (from and not ENDED[from]) then add(counts, from, -1) end
  if job.row or not ENDED[to] then add(counts, to, 1) end
  if job.row then refresh_status(counts) end
  if job.parent then return end
  if job.unclaimed then stop_counting_as_unclaimed(job) end
  if to ~= 'queued' then set_admitted(job, to == 'running') end
  -- A job that waits for its caller keeps its share, to be finished with when the answer comes.
  if ENDED[to] or to == 'paused' then
    set_share(job, nil)
  elseif job.share and (from == 'waiting' or to == 'waiting') then
    set_share(job, share_for(job))
  end
end

local follow_children

local function set_status(job, status, detail)
  local from = job.status
  touch(job).detail = detail
  if job.resting then redis.call('ZREM', prefix .. 'resting', job.id) end
  if job.leaving or IDLE[from] or IDLE[status] then note(job) end
  job.resting, job.leaving = nil, ENDED[status]
  if status ~= 'paused' then job.short_of = nil end
  if IDLE[status] and not job.parent then rest(job) end
  if from == status then return end
  job.status = status
  count_status(job, from, status)
  if from == 'running' then add(job, 'ran_ms', max(0, now - job.ran_since)) end
  job.ran_since = status == 'running' and now or nil
  -- Work that waits for a period to turn is not idle before it has.
  job.idle_since = IDLE[status] and not job.parent and (status == 'paused' and job.paused_until or now) or nil
  if IDLE[status] then
    append_event(job, 'job.' .. status, status == 'waiting' and ',"pending_tool_calls":' .. (job.pending or '[]') or nil)
    notify(job, 'job.' .. status)
  end
  if job.parent and (IDLE[from] or IDLE[status] or ENDED[status]) then follow_children(records[job.parent]) end
end

-- Records the intent to put a job on the queue. Jobs that have begun, and their sub-agents, go before new ones.
local function enqueue(job, at, detail, priority)
  set_status(job, 'queued', detail)
  priority = priority or (job.begun or job.parent) and 1 or 2
  redis.call('ZADD', prefix .. 'due', at or 0, priority .. ':' .. job.id .. '-' .. job.generation)
end

-- A job that awaits its caller or its sub-agents shows their state, and is enqueued when nothing is left to await.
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
    job.paused_until, job.short_of = seen.paused.paused_until, seen.paused.short_of
    set_status(job, 'paused', seen.paused.detail)
  else
    job.awaiting = nil
    if not job.parent then set_admitted(job, true) end
    enqueue(job)
  end
end
