-- Who in a line may go. A job keeps its place from the time it is called until it has its hold.
--@include scopes throttle

local LINE_HEAD = 128

-- A need that has outgrown the budget takes all that is left, and then shrinks.
local function fits_budget(budget, spent, held, need)
  local room = budget - (spent or 0)
  return held + (need < room and need or room) <= room
end

local function fits(scope, ahead, need)
  if scope.is_throttle then return lets_through(scope, ahead) end
  local usd, tokens = scope.budget_usd, scope.budget_tokens
  return (not usd or fits_budget(usd, scope.spent_usd, (scope.held_usd or 0) + ahead.usd, need.usd))
    and (not tokens or fits_budget(tokens, scope.spent_tokens, (scope.held_tokens or 0) + ahead.tokens, need.tokens))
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
    local waiter = records[id]
    if waiter.rank == job.rank and id >= job.id then break end
    step_ahead(ahead, waiter.need)
    if ahead.calls > LINE_HEAD or not fits(scope, ahead, need) then return false end
  end
  return fits(scope, ahead, need)
end
