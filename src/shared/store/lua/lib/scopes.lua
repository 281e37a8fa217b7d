-- A scope is a record that can carry a budget: a job, a batch, a key or the pool.

local USD = { name = 'usd', budget = 'budget_usd', spent = 'spent_usd', held = 'held_usd', dearest = 'dearest_usd' }
local TOKENS =
  { name = 'tokens', budget = 'budget_tokens', spent = 'spent_tokens', held = 'held_tokens', dearest = 'dearest_tokens' }
local UNITS = { USD, TOKENS }

local function period_end(per)
  local DAY_MS = 86400000
  local today = math.floor(now / DAY_MS)
  if per == 'day' then return (today + 1) * DAY_MS end
  local day, year = 0, 1970
  while true do
    local leap = year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0)
    for _, days in ipairs({ 31, leap and 29 or 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
      day = day + days
      if day > today then return day * DAY_MS end
    end
    year = year + 1
  end
end

-- A key or the pool. Its accounts start again with each period; holds remember the period's number.
local function periodic(id)
  local scope = load_or_create(id)
  if now >= (scope.period_end or 0) then
    scope.spent_usd, scope.spent_tokens, scope.held_usd, scope.held_tokens = nil, nil, nil, nil
    scope.unconfirmed_usd, scope.unconfirmed_tokens = nil, nil
    scope.period_end = period_end(scope.per)
    add(scope, 'period', 1)
  end
  return scope
end

-- Every scope that pays for the work of a job or a batch, innermost first.
local scopes_of
scopes_of = lazy(function(work)
  local above = work.parent or work.batch
  return above and { work, unpack(scopes_of[records[above]]) }
    or work.owner and { work, periodic('key:' .. work.owner), periodic('pool') }
    or { work, periodic('pool') }
end)

local UNLIMITED = math.huge

-- What a budget has left once the calls in flight turn out free.
local function unspent(scope, unit)
  local budget = scope[unit.budget]
  return budget and budget - (scope[unit.spent] or 0) or UNLIMITED
end

-- The least that any budget over this work has left, in dollars and in tokens.
local function least_unspent(work)
  local usd, tokens, scopes = UNLIMITED, UNLIMITED, scopes_of[work]
  for i = 1, #scopes do
    local scope = scopes[i]
    if scope.budget_usd then usd = min(usd, scope.budget_usd - (scope.spent_usd or 0)) end
    if scope.budget_tokens then tokens = min(tokens, scope.budget_tokens - (scope.spent_tokens or 0)) end
  end
  return usd, tokens
end

local function is_below_commitments(scope, budget)
  for _, unit in ipairs(UNITS) do
    local total = budget[unit.name]
    if total and total < (scope[unit.spent] or 0) + (scope[unit.held] or 0) then return true end
  end
  return false
end

local function set_budget(scope, budget)
  scope.budget_usd, scope.budget_tokens = budget.usd, budget.tokens
  touch(scope)
end
