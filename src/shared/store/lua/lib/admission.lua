-- Finish before starting: how many rows a batch's budgets can see through to their end.
--@include accounts

-- Short jobs end first, so costs count as known only once the oldest few rows have ended.
local function is_learning(batch)
  local SCOUTS, ENOUGH = 8, 500
  local ended = batch.invocations or 0
  if ended < SCOUTS or ended >= ENOUGH then return ended < SCOUTS end
  local oldest = redis.call('ZRANGE', prefix .. batch.id .. ':admitted', 0, 0, 'WITHSCORES')[2]
  return oldest and tonumber(oldest) <= SCOUTS
end

-- While learning, each guess is taken this many times over. It is also the most by which one freak job can raise it.
local CAUTION = 4

local function cost_per_job(batch, unit, learning)
  local spent, dearest = batch[unit.spent] or 0, batch[unit.dearest] or 0
  if not batch.calls then return batch.first_hold and batch.guessed_turns * batch.first_hold[unit.name] end
  if learning then return CAUTION * max(batch.guessed_turns * spent / batch.calls, dearest) end
  return min(dearest, CAUTION * spent / batch.invocations)
end

-- The most rows that may be admitted at once. One always may, so that the last of a budget is used.
local function affordable_rows(batch)
  local rows, rooms = UNLIMITED, { least_unspent(batch) }
  for i, unit in ipairs(UNITS) do
    local room = rooms[i]
    if room < UNLIMITED then
      local cost = cost_per_job(batch, unit, is_learning(batch))
      if not cost then return 1 end
      if cost > 0 then rows = min(rows, math.floor(room / cost)) end
    end
  end
  return max(rows, 1)
end

-- Whether the k-th oldest row should stand back, because what is left would not finish k rows like it.
local function should_yield(row, batch, unit, room)
  if room == UNLIMITED or not batch.calls then return false end
  local spent = row[unit.spent] or 0
  -- Neither guess below passes this, so an ample budget needs no closer look.
  local most = CAUTION * spent + (batch[unit.dearest] or 0)
  if spent == 0 or batch.admitted * most <= room then return false end
  local remaining = is_learning(batch) and CAUTION * spent or cost_per_job(batch, unit, false) - spent
  local k = redis.call('ZRANK', prefix .. batch.id .. ':admitted', row.id) + 1
  return k > 1 and k * remaining > room
end
