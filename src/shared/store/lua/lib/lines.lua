-- Who in a line may go. A job keeps its place from the time it is called until it has its hold.
--@include scopes throttle

local LINE_HEAD = 128

local function fits(scope, ahead, need)
  if scope.is_throttle then return lets_through(scope, ahead) end
  for _, unit in ipairs(UNITS) do
    local room = unspent(scope, unit)
    -- A need that has outgrown the budget takes all that is left, and then shrinks.
    local wanted = math.min(need[unit.name], room)
    if (scope[unit.held] or 0) + ahead[unit.name] + wanted > room then return false end
  end
  return true
end

local function nobody_ahead()
  return { usd = 0, tokens = 0, calls = 0, likely_tokens = 0 }
end

local function step_ahead(ahead, need)
  ahead.usd, ahead.tokens = ahead.usd + need.usd, ahead.tokens + need.tokens
  ahead.calls, ahead.likely_tokens = ahead.calls + 1, ahead.likely_tokens + need.likely_tokens
end

local function fits_after_elders(scope, job, need)
  local ahead = nobody_ahead()
  if scope.waiters then
    local line = prefix .. scope.id .. ':line'
    for _, id in ipairs(redis.call('ZRANGE', line, 0, job.rank, 'BYSCORE', 'LIMIT', 0, LINE_HEAD + 1)) do
      local waiter = load(id)
      if waiter.rank == job.rank and id >= job.id then break end
      step_ahead(ahead, waiter.need)
      if ahead.calls > LINE_HEAD or not fits(scope, ahead, need) then return false end
    end
  end
  return fits(scope, ahead, need)
end
