-- An account is a record that pays for calls, and may have a budget: a job, a batch, a customer, a key or
-- the pool.
-- Its totals only ever add up. One that outlives its work also keeps what they were when this day and this month
-- began, so its budget can have either period, or change it, and no spend is forgotten.

local USD = { name = 'usd', budget = 'budget_usd', spent = 'spent_usd', held = 'held_usd' }
local TOKENS = { name = 'tokens', budget = 'budget_tokens', spent = 'spent_tokens', held = 'held_tokens' }
local UNITS = { USD, TOKENS }
local UNLIMITED = math.huge
local DAY_MS = 86400000
local today = math.floor(now / DAY_MS)

-- The first day of this month, and that of the next. Days are counted from 1970.
local function this_month()
  local day, year = 0, 1970
  while true do
    local leap = year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0)
    for _, days in ipairs({ 31, leap and 29 or 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
      if day + days > today then return day, day + days end
      day = day + days
    end
    year = year + 1
  end
end

local function totals_of(account)
  local totals = {}
  for _, field in ipairs({ 'spent_usd', 'spent_tokens', 'unconfirmed_usd', 'unconfirmed_tokens', 'unconfirmed_calls' }) do
    totals[field] = account[field]
  end
  return totals
end

-- While paused jobs are being let go, some pause again. If the terms change before that is over, they go once more.
local function widen_release(account)
  if account.released_tickets then touch(account).released_tickets = account.tickets end
end

-- A customer, a key or the pool, brought up to today.
local function standing(id)
  local account = records[id] or load_or_create(id, string.match(id, '^%a+'))
  if today > (account.day or 0) then
    touch(account).day, account.before_day = today, totals_of(account)
    widen_release(account)
    if today >= (account.next_month or 0) then
      account.month, account.next_month = this_month()
      account.before_month = totals_of(account)
    end
  end
  if account.kind == 'customer' then
    local owner = account.owner and records['key:' .. account.owner]
    local budget = account.own_budget or owner and owner.customer_budget or records.pool.customer_budget or {}
    if account.budget_usd ~= budget.usd or account.per ~= budget.per then widen_release(account) end
    account.budget_usd, account.per = budget.usd, budget.per
  end
  return account
end

local function period_end(account)
  return account.per and DAY_MS * (account.per == 'day' and account.day + 1 or account.next_month)
end

-- A total, as far as it counts against the account's budget.
local function counted(account, field)
  local per = account.per
  if not per then return account[field] or 0 end
  return (account[field] or 0) - ((per == 'day' and account.before_day or account.before_month)[field] or 0)
end

-- Adds to a total, for a call that was sent on `day`.
local function add_on(day, account, field, amount)
  add(account, field, amount)
  if day >= (account.day or day) then return end
  account.before_day[field] = (account.before_day[field] or 0) + amount
  if day < account.month then account.before_month[field] = (account.before_month[field] or 0) + amount end
end

-- Every account that pays for the work of a job or a batch, innermost first. The pool is last.
local payers_of
payers_of = lazy(function(work)
  local above = work.parent or work.batch
  if above then return { work, unpack(payers_of[records[above]]) } end
  local payers = { work, work.payer and standing(work.payer) }
  payers[#payers + 1] = work.owner and standing('key:' .. work.owner)
  payers[#payers + 1] = standing('pool')
  return payers
end)

-- What a budget has left once the calls in flight turn out free.
local function unspent(account, unit)
  local budget = account[unit.budget]
  return budget and budget - counted(account, unit.spent) or UNLIMITED
end

-- The least that any budget over this work has left, in dollars and in tokens.
local function least_unspent(work)
  local usd, tokens, payers = UNLIMITED, UNLIMITED, payers_of[work]
  for i = 1, #payers do
    local account = payers[i]
    if account.budget_usd then usd = min(usd, unspent(account, USD)) end
    if account.budget_tokens then tokens = min(tokens, unspent(account, TOKENS)) end
  end
  return usd, tokens
end

local function is_below_commitments(account, budget)
  for _, unit in ipairs(UNITS) do
    local total = budget[unit.name]
    if total and total < counted(account, unit.spent) + (account[unit.held] or 0) then return true end
  end
  return false
end

local function set_budget(account, budget)
  account.budget_usd, account.budget_tokens, account.per = budget.usd, budget.tokens, budget.per
  note(account)
end

-- The record that stays in Redis for as long as this one does.
local function keeper_of(work)
  return work.parent or work.batch or work.payer
end
