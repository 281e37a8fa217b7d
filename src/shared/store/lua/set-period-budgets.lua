--@allow-oom
-- Stores the configured budgets of the pool and the keys, so that every worker obeys the same ones.
-- args: budgets [{ id, usd, per }], only_missing (after a reconnection, when a newer process may have set its own).
--@include parking scopes

for _, budget in ipairs(args.budgets) do
  local scope = periodic(budget.id)
  local differs = scope.budget_usd ~= budget.usd or scope.per ~= budget.per
  if differs and not (args.only_missing and scope.configured) then
    -- A day's spend is part of its month's, but a month's says nothing about today's.
    local to_days = budget.per == 'day' and scope.per ~= 'day'
    if scope.per ~= budget.per then scope.period_end = to_days and 0 or period_end(budget.per) end
    scope.per = budget.per
    set_budget(periodic(budget.id), budget)
    open_gate(scope)
  end
  touch(scope).configured = true
end
return { 'done' }
