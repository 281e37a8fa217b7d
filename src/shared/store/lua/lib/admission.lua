-- Which jobs start next. Only a short window of them waits in BullMQ. Each free place goes to the key with the fewest
-- jobs under way; there, to single jobs before rows, and to the customer or batch with the fewest.
--@include parking

local KEYS_AT_A_TIME, LANES_AT_A_TIME, LONGEST_WINDOW, ROWS_AHEAD = 16, 32, 500, 100

local function set_scores(set, score, members)
  local scored = {}
  -- As text once, where Redis would format the number for each member.
  score = tostring(score)
  for i, member in ipairs(members) do scored[2 * i - 1], scored[2 * i] = score, member end
  if #members > 0 then redis.call('ZADD', prefix .. set, unpack(scored)) end
end

-- The members of a set that have gone longest without a look, which then go to its back.
local function take_turns(set, count)
  local ids = redis.call('ZRANGE', prefix .. set, 0, count - 1)
  set_scores(set, now, ids)
  return ids
end

local function has_rows_in_archive(lane)
  return lane.returning or (lane.unstarted and (lane.cursor or 0) < (lane.first or (lane.sample or 0) + lane.total))
end

-- What this pass knows of a lane that may admit jobs now, or nothing if it may not.
local function look_at(lane_id, key_id)
  local lane, ready = records[lane_id], redis.call('ZCARD', prefix .. lane_id .. ':backlog')
  local is_batch = lane and lane.kind == 'batch'
  if not lane or (is_batch and lane.status ~= 'running') or (ready == 0 and not has_rows_in_archive(lane)) then
    redis.call('ZREM', prefix .. key_id .. ':lanes', lane_id)
    return
  end
  -- Single jobs go on under a pause of the pool, to be told of it.
  if is_batch and (records.pool.halt or lane.halt or tripped_streak(lane)) then return end
  local group = lane.payer and records[lane.payer] or lane
  return { lane = lane, group = group, is_batch = is_batch, ready = ready, taken = {}, ids = {} }
end

-- The keys that have lanes with a backlog; how many lanes and running jobs there are; and whether some lanes had no look.
local function keys_with_backlogs()
  local keys, lanes, running, has_more = {}, 0, load_or_create('tally', 'tally').running or 0, false
  for _, key_id in ipairs(take_turns('admitting', KEYS_AT_A_TIME)) do
    local ids, key = take_turns(key_id .. ':lanes', LANES_AT_A_TIME), { account = standing(key_id) }
    if #ids == 0 then redis.call('ZREM', prefix .. 'admitting', key_id) end
    has_more = has_more or #ids == LANES_AT_A_TIME
    for _, id in ipairs(ids) do key[#key + 1] = look_at(id, key_id) end
    for _, entry in ipairs(key) do running = running + (entry.lane.running or 0) end
    if #key > 0 then keys[#keys + 1], lanes = key, lanes + #key end
  end
  return keys, lanes, running, has_more
end

local function under_way(account)
  return account.admitted or 0
end

local function comes_before(entry, other)
  if entry.is_batch ~= other.is_batch then return other.is_batch end
  if entry.group ~= other.group then return under_way(entry.group) < under_way(other.group) end
  return under_way(entry.lane) < under_way(other.lane)
end

-- Rows that wait elsewhere, as for a rate limit, fill their own batch's window. Single jobs may be for other providers.
local function has_place(entry, window)
  local lane = entry.lane
  local waiting = entry.is_batch and under_way(lane) - (lane.running or 0) or 0
  -- A whole round could be cut at a cap that is only a guess, so a few rows go ahead to show what it should be.
  if lane.guesses_cap and not lane.cap and (lane.deferred_calls or 0) >= ROWS_AHEAD then return false end
  return not entry.is_stopped and #entry.taken < entry.ready and waiting < window
end

local function first_lane(key, window)
  local first
  for _, entry in ipairs(key) do
    if has_place(entry, window) and (not first or comes_before(entry, first)) then first = entry end
  end
  return first
end

local function next_in_backlog(entry)
  local index = #entry.taken + 1
  if not entry.ids[index] then
    entry.ids = redis.call('ZRANGE', prefix .. entry.lane.id .. ':backlog', 0, max(15, 2 * index))
  end
  return records[entry.ids[index]]
end

-- Gives the job its share, or says which account has no room for it. `kept` are accounts whose room is spoken for.
local function reserve_to_start(root, lane, kept)
  if not is_under_shared_budget(root) then return end
  local costs, peers = costs_of(root)
  -- Nothing is known of such jobs until one has taken a hold, so one goes ahead.
  local scout = not costs.first and records[peers.scout or root.id]
  if scout and scout.admitted then return lane end
  if not costs.first then touch(peers).scout = root.id end

  for _, account in ipairs(root.batch and payers_of[lane] or {}) do
    if account.short or kept[account] then return account end
  end
  if is_negligible(root) then return set_share(root, EMPTY_SHARE) end
  local share = share_for(root)
  local account = account_without_room(root, share, not lane.reserved)
  if not account then return set_share(root, share) end
  -- Otherwise smaller jobs would take each bit of room as it comes free, and this lane would never get any.
  -- What waiting jobs have reserved may never come free.
  kept[account] = share.usd <= (unspent(account, USD) - (account.reserved.idle_usd or 0)) / 4
  return account
end

-- BullMQ starts priority 0 first, then 1, which is also that of jobs that have begun, then 2.
local function admit(root, entry, is_poorest_key)
  local lane, priority = entry.lane, nil
  entry.taken[#entry.taken + 1], root.in_backlog, lane.waits_for_room = root.id, nil, nil
  set_admitted(root, true)
  if not entry.is_batch then
    local key = records[key_id_of(root)]
    priority = not is_poorest_key and 2 or key.unclaimed and 1 or 0
    root.unclaimed = true
    add(key, 'unclaimed', 1)
  end
  if priority == 0 then
    -- Should every slot be busy, the next job to finish a turn gives up its own.
    root.is_first, records.pool.way_for = true, lane.id
    add(records.pool, 'make_way', 1)
  end
  enqueue(root, nil, nil, priority)
  call_back(root)
end

-- Returns how many it admitted.
local function share_out(keys, places, lane_window, short_window)
  local kept, admitted = {}, 0
  while admitted < LONGEST_WINDOW do
    local poorest, chosen, entry
    for _, key in ipairs(keys) do
      local first = first_lane(key, lane_window)
      local count = under_way(key.account)
      if not poorest or count < poorest then poorest = count end
      if first and (not chosen or count < under_way(chosen.account)) then chosen, entry = key, first end
    end
    if not entry then break end
    local is_poorest = under_way(chosen.account) == poorest
    -- The poorest key's single jobs go to the front, so a window that is full of rows does not keep them out.
    local may_jump = is_poorest and not entry.is_batch and (chosen.account.unclaimed or 0) < short_window
    local root = (admitted < places or may_jump) and next_in_backlog(entry)
    local crowded = root and reserve_to_start(root, entry.lane, kept)
    if root and not crowded then
      admit(root, entry, is_poorest)
      admitted = admitted + 1
    else
      entry.is_stopped = true
      if crowded and entry.is_batch and not entry.lane.waits_for_room then touch(entry.lane).waits_for_room = true end
    end
  end
  return admitted
end

-- `waiting` jobs are in BullMQ now. The calling worker has `idle` slots, and is about to start `appetite` jobs.
-- Returns the batches that want rows from the archive, each with their number, flat; and whether to look again soon.
local function admit_jobs(waiting, idle, appetite, has_waitlists)
  local keys, lanes, running, has_more = keys_with_backlogs()
  -- A long window keeps quick jobs flowing. But it favours the lane with the longer jobs, and its jobs would stand
  -- ahead of later work. So it is only for a lane that has a clear road, and grows as that lane does.
  local short = max(16, math.floor(running / 6))
  local long = has_waitlists and 0 or min(lanes == 1 and appetite or idle, 4 * running)
  local window = min(max(short, long), LONGEST_WINDOW)
  local admitted = share_out(keys, window - waiting, window, short)

  local wants = {}
  for _, key in ipairs(keys) do
    for _, entry in ipairs(key) do
      local lane, left = entry.lane, entry.ready - #entry.taken
      if #entry.taken > 0 then redis.call('ZREM', prefix .. lane.id .. ':backlog', unpack(entry.taken)) end
      if left < 2 * window and has_rows_in_archive(lane) and now >= (lane.loading_until or 0) then
        touch(lane).loading_until = now + 3000
        wants[#wants + 1], wants[#wants + 2] = lane.id, max(3 * window - left, 64)
      end
    end
  end
  return wants, has_more and waiting + admitted < window
end
