-- Lifts every pause of a batch or the pool, and sets a batch's budget. args: id, budget, deadline, archived, since.
-- With args.only_budget it lifts no pause but that of the budget, and with args.keeps_trial a trial stays one.
-- Replies 'done' with the last ticket to release, 'budget_too_low', 'changed' (cancelled or removed) or a refusal.
-- For the pool it also closes args.breakers, and forgets what overruns have added to holds.
--@include breaker arrivals

local refusal = too_late() or outdated({ args.id }) or bring_in()
if refusal then return refusal end
local account = args.id == 'pool' and standing('pool') or records[args.id]
if not account or account.cancel_detail or account.removed then return { 'changed' } end
if args.budget then
  if is_below_commitments(account, args.budget) then return { 'budget_too_low' } end
  set_budget(account, args.budget)
end
if args.only_budget then
  end_streak(account, 'budget')
  list_for_admission(account)
  release_paused(account)
  return { 'done', account.released_tickets }
end
note(account).halt, account.halt_cause, account.streaks, account.waste = nil, nil, nil, nil
add(account, 'resumes', 1)
if account.kind == 'batch' then
  -- A trial that a pause cut short, or that only gets a budget, is still to be run, or its forecast would never be seen.
  local is_pending = account.status == 'paused' and (account.admitted or account.paused or not is_trial_over(account))
  if not (args.keeps_trial or is_pending or (account.status == 'running' and args.budget)) then account.first = nil end
  list_for_admission(account)
  -- Whoever continues it believes that an outage is over, so the next call need not wait.
  local breaker = account.waits_at and records[account.waits_at]
  if breaker and breaker.open and not breaker.limited then touch(breaker).blocked_until, breaker.level = nil, nil end
  account.outage = nil
  refresh_status(account)
else
  for _, id in ipairs(args.breakers) do
    if records[id] then
      close_breaker(records[id])
      records[id].blocked_until = nil
    end
  end
  for _, id in ipairs(redis.call('SMEMBERS', prefix .. 'models')) do touch(records[id]).excess = nil end
end
release_paused(account)
return { 'done', account.released_tickets }
