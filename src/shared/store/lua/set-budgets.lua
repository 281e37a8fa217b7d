--@allow-oom
-- Stores the configured budgets of the pool and the keys, so that every worker obeys the same ones.
-- args: budgets [{ id, usd, per }].
--@include parking

if not records.feed then return { 'lost' } end
for _, budget in ipairs(args.budgets) do
  local account = standing(budget.id)
  if account.budget_usd ~= budget.usd or account.per ~= budget.per then
    set_budget(account, budget)
    release_paused(account)
  end
end
return { 'done' }
