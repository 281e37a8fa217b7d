-- Finish before starting: how many rows a batch's budgets can see through to their end.
--@include scopes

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
  if learning then return CAUTION * math.max(batch.guessed_turns * spent / batch.calls, dearest) end
  return math.min(dearest, CAUTION * spent / batch.invocations)
end

local function least_unspent(batch, unit)
  local room, scopes = math.huge, scopes_of(batch)
  for i = 1, #scopes do
    if scopes[i][unit.budget] then room = math.min(room, unspent(scopes[i], unit)) end
  end
  return room
end

-- The most rows that may be admitted at once. One always may, so that the last of a budget is used.
local function affordable_rows(batch)
  local rows = math.huge
  for _, unit in ipairs(UNITS) do
    local room = least_unspent(batch, unit)
    if room < math.huge then
      local cost = cost_per_job(batch, unit, is_learning(batch))
      if not cost then return 1 end
      if cost > 0 then rows = math.min(rows, math.floor(room / cost)) end
    end
  end
  return math.max(rows, 1)
end

-- Whether the k-th oldest row should stand back, because what is left would not finish k rows like it.
local function should_yield(row, batch, unit)
  local spent = row[unit.spent] or 0
  local room = spent > 0 and batch.calls and least_unspent(batch, unit)
  if not room or room == math.huge then return false end
  local remaining = is_learning(batch) and CAUTION * spent or cost_per_job(batch, unit, false) - spent
  if batch.admitted * remaining <= room then return false end
  local k = redis.call('ZRANK', prefix .. batch.id .. ':admitted', row.id) + 1
  return k > 1 and k * remaining > room
end
