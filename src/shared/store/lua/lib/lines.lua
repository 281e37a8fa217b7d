-- Who in a line may go. A job keeps its place from the time it is called until it has its hold.
--@include scopes throttle

local LINE_HEAD = 128

local function fits_budget(scope, unit, ahead, need)
  if not scope[unit.budget] then return true end
  local room = unspent(scope, unit)
  -- A need that has outgrown the budget takes all that is left, and then shrinks.
  return (scope[unit.held] or 0) + ahead[unit.name] + math.min(need[unit.name], room) <= room
end

local function fits(scope, ahead, need)
  if scope.is_throttle then return lets_through(scope, ahead) end
  return fits_budget(scope, USD, ahead, need) and fits_budget(scope, TOKENS, ahead, need)
end

local function nobody_ahead()
  return { usd = 0, tokens = 0, calls = 0, likely_tokens = 0 }
end

local function step_ahead(ahead, need)
  ahead.usd, ahead.tokens = ahead.usd + need.usd, ahead.tokens + need.tokens
  ahead.calls, ahead.likely_tokens = ahead.calls + 1, ahead.likely_tokens + need.likely_tokens
end

local NOBODY = nobody_ahead()

local function fits_after_elders(scope, job, need)
  if not scope.waiters then return fits(scope, NOBODY, need) end
  local ahead, line = nobody_ahead(), prefix .. scope.id .. ':line'
  for _, id in ipairs(redis.call('ZRANGE', line, 0, job.rank, 'BYSCORE', 'LIMIT', 0, LINE_HEAD + 1)) do
    local waiter = load(id)
    if waiter.rank == job.rank and id >= job.id then break end
    step_ahead(ahead, waiter.need)
    if ahead.calls > LINE_HEAD or not fits(scope, ahead, need) then return false end
  end
  return fits(scope, ahead, need)
end
