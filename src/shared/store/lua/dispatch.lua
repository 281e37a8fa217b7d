--@allow-oom
-- Wakes the jobs whose wait is over, admits rows, and hands out the queue entries that are due, on a lease:
-- what the caller does not enqueue and acknowledge is handed out again.
-- args: rows_queue (BullMQ's key, only read), appetite (how many rows the calling worker is about to start).
-- Replies with how soon the next pass is wanted ('now', 'soon' or 'later'), and the entries.
--@include parking lines admission

local AT_A_TIME, DUE_AT_A_TIME, LEASE_MS = 16, 500, 3000

local function set_scores(set, score, members)
  local scored = {}
  -- As text once, where Redis would format the number for each member.
  score = tostring(score)
  for i, member in ipairs(members) do scored[2 * i - 1], scored[2 * i] = score, member end
  if #members > 0 then redis.call('ZADD', prefix .. set, unpack(scored)) end
end

-- The members of a set that have gone longest without a look, which then go to its back.
local function take_turns(set)
  local ids = redis.call('ZRANGE', prefix .. set, 0, AT_A_TIME - 1)
  set_scores(set, now, ids)
  return ids
end

local function pass_open_gates()
  local ids = redis.call('ZRANGE', prefix .. 'gates', 0, now, 'BYSCORE', 'LIMIT', 0, 4)
  for _, id in ipairs(ids) do
    local scope = records[id]
    if scope then pass_gate(scope.period and periodic(id) or scope) else redis.call('ZREM', prefix .. 'gates', id) end
  end
  return #ids > 0
end

local function call_waiters(scope)
  local ahead = nobody_ahead()
  for _, id in ipairs(redis.call('ZRANGE', prefix .. scope.id .. ':line', 0, LINE_HEAD - 1)) do
    local job = records[id]
    -- One that can never be paid for is called too, to learn so.
    local least = job.need.least
    if least.usd <= unspent(scope, USD) and least.tokens <= unspent(scope, TOKENS) then
      if not fits(scope, ahead, job.need) then return end
      step_ahead(ahead, job.need)
    end
    if not job.called then
      job.called = true
      wake(job)
    end
  end
end

local function serve_lines()
  local ids = take_turns('lines')
  for _, id in ipairs(ids) do
    local scope = records[id]
    if scope and scope.waiters then
      call_waiters(scope.period and periodic(id) or scope)
    else
      redis.call('ZREM', prefix .. 'lines', id)
    end
  end
  return #ids > 0
end

local function last_admissible_row(batch)
  return batch.first or batch.total
end

-- Each batch that may admit rows now, with the most that it may have under way, and how many rows are running in all.
local function hungry_batches()
  local hungry, running = {}, 0
  for _, id in ipairs(take_turns('feeding')) do
    local batch = records[id]
    local is_running = batch and batch.status == 'running'
    local ready = is_running and redis.call('ZCOUNT', prefix .. id .. ':backlog', 0, last_admissible_row(batch)) or 0
    if ready == 0 then
      redis.call('ZREM', prefix .. 'feeding', id)
    elseif not (batch.halt or tripped_streak(batch)) then
      local open = batch.admitted or 0
      hungry[#hungry + 1] = { batch = batch, most = min(affordable_rows(batch), open + ready), open = open, taken = 0 }
      running = running + (batch.running or 0)
    end
  end
  return hungry, running
end

-- A long window keeps quick jobs flowing. But it favours the batch with the longer jobs, and its rows would stand
-- ahead of later work in any line. So it is only for a batch that has a clear road, and grows as that batch does.
local function window_size(running, is_road_clear)
  local long = is_road_clear and min(args.appetite or 0, 4 * running) or 0
  return min(max(16, math.floor(running / 6), long), DUE_AT_A_TIME)
end

-- Only a short window of rows waits in BullMQ. Each free place goes to the batch with the fewest rows under way,
-- which shares the pool's slots evenly. Rows that wait elsewhere, as for a rate limit, fill their own batch's window.
local function feed_batches(lines_wait)
  if periodic('pool').halt then return end
  local hungry, running = hungry_batches()
  if #hungry == 0 then return end
  local window = window_size(running, #hungry == 1 and not lines_wait)
  for _ = 1, window - redis.call('ZCARD', args.rows_queue) do
    local poorest
    for _, entry in ipairs(hungry) do
      local has_room = entry.open < min(entry.most, (entry.batch.running or 0) + window)
      if has_room and (not poorest or entry.open < poorest.open) then poorest = entry end
    end
    if not poorest then break end
    poorest.open, poorest.taken = poorest.open + 1, poorest.taken + 1
  end
  for _, entry in ipairs(hungry) do
    local backlog = prefix .. entry.batch.id .. ':backlog'
    local ids = redis.call('ZRANGE', backlog, 0, last_admissible_row(entry.batch), 'BYSCORE', 'LIMIT', 0, entry.taken)
    for _, id in ipairs(ids) do
      local row = records[id]
      set_admitted(row, true)
      wake(row)
    end
    if #ids > 0 then redis.call('ZREM', backlog, unpack(ids)) end
  end
end

local gates_open = pass_open_gates()
local lines_wait = serve_lines()
feed_batches(lines_wait)

local due = redis.call('ZRANGE', prefix .. 'due', 0, now, 'BYSCORE', 'LIMIT', 0, DUE_AT_A_TIME)
set_scores('due', now + LEASE_MS, due)
return { (gates_open or #due == DUE_AT_A_TIME) and 'now' or lines_wait and 'soon' or 'later', unpack(due) }
