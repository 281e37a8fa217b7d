--@allow-oom
-- Stores the configured budgets of the pool and the keys, so that every worker obeys the same ones.
-- args: budgets [{ id, usd, per, customer_budget { usd, per } }].
--@include parking

local function differs(one, other)
  return one.usd ~= other.usd or one.per ~= other.per
end

if not records.feed then return { 'lost' } end
for _, budget in ipairs(args.budgets) do
  local account = standing(budget.id)
  if differs({ usd = account.budget_usd, per = account.per }, budget) then
    set_budget(account, budget)
    release_paused(account)
  end
  if differs(account.customer_budget or {}, budget.customer_budget or {}) then
    note(account).customer_budget = budget.customer_budget
    -- Every account that has paused jobs is listed there. Those that still cannot pay will pause them again.
    redis.call('ZUNIONSTORE', prefix .. 'releases', 1, prefix .. 'releases', 'WEIGHTS', 0)
  end
end
return { 'done' }
