--@allow-oom
-- Wakes the jobs whose wait is over, admits rows, and hands out the queue entries that are due, on a lease:
-- what the caller does not enqueue and acknowledge is handed out again.
-- args: rows_queue (BullMQ's key, only read), appetite (how many rows the calling worker is about to start).
-- Replies with how soon the next pass is wanted ('now', 'soon' or 'later'), the entries, and what to fetch from the
-- archive: batches with the number of rows that each wants, and accounts whose paused jobs may go on.
--@include ledger lines admission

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

-- Accounts and the last of their tickets to let go, flat.
local function due_releases()
  local found = {}
  for _, id in ipairs(redis.call('ZRANGE', prefix .. 'releases', 0, now, 'BYSCORE', 'LIMIT', 0, 4)) do
    local account = records[id]
    if account and account.tickets then
      touch(account).released_tickets = account.released_tickets or account.tickets
      redis.call('ZADD', prefix .. 'releases', now + LEASE_MS, id)
      found[#found + 1], found[#found + 2] = id, account.released_tickets
    else
      redis.call('ZREM', prefix .. 'releases', id)
    end
  end
  return found
end

local function is_parked(job)
  for id in pairs(job.children or {}) do
    if not is_parked(records[id]) then return false end
  end
  return IDLE[job.status] or ENDED[job.status] or job.in_backlog
end

local function send_to_archive(job)
  for id in pairs(job.children or {}) do send_to_archive(records[id]) end
  touch(job).leaving, job.resting, job.holds = true, nil, nil
end

local function archive_the_rested()
  local ids = redis.call('ZRANGE', prefix .. 'resting', 0, now, 'BYSCORE', 'LIMIT', 0, 200)
  if #ids > 0 then redis.call('ZREM', prefix .. 'resting', unpack(ids)) end
  for _, id in ipairs(ids) do
    local job = records[id]
    if job and is_parked(job) then send_to_archive(job) elseif job then rest(job) end
  end
  return #ids == 200
end

local function call_waiters(account)
  local ahead = nobody_ahead()
  for _, id in ipairs(redis.call('ZRANGE', prefix .. account.id .. ':line', 0, LINE_HEAD - 1)) do
    local job = records[id]
    -- One that can never be paid for is called too, to learn so.
    local least = job.need.least
    if least.usd <= unspent(account, USD) and least.tokens <= unspent(account, TOKENS) then
      if not fits(account, ahead, job.need) then return end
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
    local account = records[id]
    if account and account.waiters then
      call_waiters(account.day and standing(id) or account)
    else
      redis.call('ZREM', prefix .. 'lines', id)
    end
  end
  return #ids > 0
end

local function has_rows_in_archive(batch)
  return batch.returning or (batch.unstarted and (batch.cursor or 0) < (batch.first or batch.total))
end

-- Each batch that may admit rows now, with the most that it may have under way, and how many rows are running in all.
local function hungry_batches()
  local hungry, running = {}, 0
  for _, id in ipairs(take_turns('feeding')) do
    local batch = records[id]
    local ready = redis.call('ZCARD', prefix .. id .. ':backlog')
    if not batch or batch.status ~= 'running' or (ready == 0 and not has_rows_in_archive(batch)) then
      redis.call('ZREM', prefix .. 'feeding', id)
    elseif not (batch.halt or tripped_streak(batch)) then
      local open = batch.admitted or 0
      local most = min(affordable_rows(batch), open + ready)
      hungry[#hungry + 1] = { batch = batch, ready = ready, most = most, open = open, taken = 0 }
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

local function admit(batch, count)
  local ids = redis.call('ZRANGE', prefix .. batch.id .. ':backlog', 0, count - 1)
  redis.call('ZREM', prefix .. batch.id .. ':backlog', unpack(ids))
  for _, id in ipairs(ids) do
    local row = records[id]
    row.in_backlog = nil
    set_admitted(row, true)
    wake(row)
  end
end

-- Only a short window of rows waits in BullMQ. Each free place goes to the batch with the fewest rows under way,
-- which shares the pool's slots evenly. Rows that wait elsewhere, as for a rate limit, fill their own batch's window.
-- Returns the batches whose backlog is running low, each with the number of rows to fetch, flat.
local function feed_batches(lines_wait)
  if standing('pool').halt then return {} end
  local hungry, running = hungry_batches()
  if #hungry == 0 then return {} end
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
  local wants = {}
  for _, entry in ipairs(hungry) do
    local batch, left = entry.batch, entry.ready - entry.taken
    if entry.taken > 0 then admit(batch, entry.taken) end
    if left < 2 * window and has_rows_in_archive(batch) and now >= (batch.loading_until or 0) then
      touch(batch).loading_until = now + LEASE_MS
      wants[#wants + 1], wants[#wants + 2] = batch.id, max(3 * window - left, 64)
    end
  end
  return wants
end

if not records.feed then return { 'later', {}, {}, {} } end
local more_to_archive = archive_the_rested()
local lines_wait = serve_lines()
local wants = feed_batches(lines_wait)

local due = redis.call('ZRANGE', prefix .. 'due', 0, now, 'BYSCORE', 'LIMIT', 0, DUE_AT_A_TIME)
set_scores('due', now + LEASE_MS, due)
local next_pass = (more_to_archive or #due == DUE_AT_A_TIME) and 'now' or lines_wait and 'soon' or 'later'
return { next_pass, due, wants, due_releases() }
