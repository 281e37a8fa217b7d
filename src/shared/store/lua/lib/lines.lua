-- Who in a line may go. A job keeps its place from the time it is called until it has its hold.
--@include accounts throttle

local LINE_HEAD = 128

-- A need that has outgrown the budget takes all that is left, and then shrinks.
local function fits_budget(account, unit, ahead, need)
  local room = unspent(account, unit)
  return (account[unit.held] or 0) + ahead + (need < room and need or room) <= room
end

local function fits(account, ahead, need)
  if account.kind == 'throttle' then return lets_through(account, ahead) end
  return (not account.budget_usd or fits_budget(account, USD, ahead.usd, need.usd))
    and (not account.budget_tokens or fits_budget(account, TOKENS, ahead.tokens, need.tokens))
end

local function nobody_ahead()
  return { usd = 0, tokens = 0, calls = 0, likely_tokens = 0 }
end

local function step_ahead(ahead, need)
  ahead.usd, ahead.tokens = ahead.usd + need.usd, ahead.tokens + need.tokens
  ahead.calls, ahead.likely_tokens = ahead.calls + 1, ahead.likely_tokens + need.likely_tokens
end

local NOBODY = nobody_ahead()

local function fits_after_elders(account, job, need)
  if not account.waiters then return fits(account, NOBODY, need) end
  local ahead, line = nobody_ahead(), prefix .. account.id .. ':line'
  for _, id in ipairs(redis.call('ZRANGE', line, 0, job.rank, 'BYSCORE', 'LIMIT', 0, LINE_HEAD + 1)) do
    local waiter = records[id]
    if waiter.rank == job.rank and id >= job.id then break end
    step_ahead(ahead, waiter.need)
    if ahead.calls > LINE_HEAD or not fits(account, ahead, need) then return false end
  end
  return fits(account, ahead, need)
end
